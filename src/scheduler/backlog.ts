import type { SchedulerNode } from './node.ts';

/** The nodes of one level that have requests waiting, and which of them has to give some up. */
export class Backlog {
  readonly nodes: SchedulerNode[] = [];
  /** Finding it takes a pass over all that wait, so one finding serves many overflows. */
  private mostOverShare: SchedulerNode | undefined;
  private runnerUpQueuedPerShare = 0;

  add(node: SchedulerNode): void {
    node.backlogPosition = this.nodes.push(node) - 1;
  }

  remove(node: SchedulerNode): void {
    const last = this.nodes.pop();
    if (last === undefined || last === node) return;
    last.backlogPosition = node.backlogPosition;
    this.nodes[last.backlogPosition] = last;
  }

  /** The one with the most queued for its shares. `arriving` has just caused the overflow. */
  nodeToShed(arriving: SchedulerNode | undefined): SchedulerNode | undefined {
    const known = perShare(this.mostOverShare);
    if (known === 0 || known < this.runnerUpQueuedPerShare / 2) this.findMostOverShare();
    return perShare(arriving) >= perShare(this.mostOverShare) ? arriving : this.mostOverShare;
  }

  private findMostOverShare(): void {
    let most: SchedulerNode | undefined;
    this.runnerUpQueuedPerShare = 0;
    for (const node of this.nodes) {
      const lesser = Math.min(perShare(node), perShare(most));
      this.runnerUpQueuedPerShare = Math.max(this.runnerUpQueuedPerShare, lesser);
      if (perShare(node) > perShare(most)) most = node;
    }
    this.mostOverShare = most;
  }
}

const perShare = (node: SchedulerNode | undefined): number =>
  node === undefined ? 0 : node.queued / node.weight;
