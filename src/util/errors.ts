/** A fault that whoever runs the program can fix. Its message is one line that says how. */
export class UserError extends Error {}
