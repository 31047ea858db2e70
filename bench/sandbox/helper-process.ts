import type { ChildProcess } from 'node:child_process';
import { UserError } from '../../src/util/errors.ts';
import { builtPath } from './package-paths.ts';
import type { Workspace } from './workspace.ts';

/** What a helper can be told to do. Arguments and results are plain data. */
type Orders<T> = Record<keyof T, (argument: never) => unknown>;

/** A process that calls `obey`. It takes one order at a time. */
export class HelperProcess<T extends Orders<T>> {
  readonly child: ChildProcess;

  constructor(
    workspace: Workspace,
    /** Its path within `bench`, with no extension. */
    private readonly program: string,
  ) {
    this.child = workspace.spawn(process.execPath, [builtPath(`bench/${program}.js`)], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      serialization: 'advanced',
    });
  }

  order<Name extends keyof T & string>(
    name: Name,
    argument: Parameters<T[Name]>[0],
  ): Promise<Awaited<ReturnType<T[Name]>>> {
    const { child } = this;
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(new UserError(`The ${this.program} ended in "${name}".`));
      child.once('exit', fail).once('message', ([result]: [Awaited<ReturnType<T[Name]>>]) => {
        child.off('exit', fail);
        resolve(result);
      });
      child.send([name, argument], (error) => error && fail());
    });
  }
}

/** The helper's side. An order that fails ends the process, which prints why. */
export function takeOrders<T extends Orders<T>>(orders: T): void {
  process.on('message', ([name, argument]: [keyof T, never]) => {
    void Promise.resolve(orders[name](argument)).then((result) => process.send?.([result]));
  });
  process.on('disconnect', () => process.exit());
}
