/** A fault that whoever runs the program can mend. Its message is one line that says how. */
export class OperatorError extends Error {}
