import type { ChildProcess } from 'node:child_process';
import { UserError } from '../../src/util/errors.ts';
import { builtPath } from '../sandbox/package-paths.ts';
import { endProcess, type Workspace } from '../sandbox/workspace.ts';
import type { Answer, Order, WorkerEvent } from './worker.ts';

/** Clients in a process of their own, so that one load's work never delays another's clock. */
export class LoadProcess {
  private readonly child: ChildProcess;
  private hear: ((answer: Answer) => void) | undefined;

  constructor(workspace: Workspace) {
    this.child = workspace.spawn(process.execPath, [builtPath('bench/load/worker.js')], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      serialization: 'advanced',
    });
    this.child.on('message', (answer: Answer) => this.hear?.(answer));
    this.child.once('exit', () => this.hear?.({ error: 'their process ended' }));
  }

  async order(order: Order): Promise<Answer> {
    const answer = await new Promise<Answer>((resolve) => {
      this.hear = resolve;
      this.child.send(order, (error) => error && resolve({ error: 'their process ended' }));
    });
    if (answer.error === undefined) return answer;
    throw new UserError(`The clients could not ${order.do}: ${answer.error}`);
  }

  tell(news: WorkerEvent): void {
    // Should the process have ended, the next order says so.
    this.child.send(news, () => undefined);
  }

  end(): Promise<void> {
    return endProcess(this.child);
  }
}
