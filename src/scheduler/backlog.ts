interface Backlogged {
  readonly queued: number;
  readonly weight: number;
  backlogPosition: number;
}

/** The nodes of one level that have requests waiting, and which of them has to give some up. */
export class Backlog<Node extends Backlogged> {
  readonly nodes: Node[] = [];
  /** Finding it takes a pass over all that wait, so one finding serves many overflows. */
  private mostOverShare: Node | undefined;
  private runnerUpQueuedPerShare = 0;

  add(node: Node): void {
    node.backlogPosition = this.nodes.push(node) - 1;
  }

  remove(node: Node): void {
    const last = this.nodes.pop();
    if (last === undefined || last === node) return;
    last.backlogPosition = node.backlogPosition;
    this.nodes[last.backlogPosition] = last;
  }

  /** The one with the most queued for its shares. `arriving` has just caused the overflow. */
  nodeToShed(arriving: Node | undefined): Node | undefined {
    const known = perShare(this.mostOverShare);
    if (known === 0 || known < this.runnerUpQueuedPerShare / 2) this.findMostOverShare();
    return perShare(arriving) >= perShare(this.mostOverShare) ? arriving : this.mostOverShare;
  }

  private findMostOverShare(): void {
    let most: Node | undefined;
    this.runnerUpQueuedPerShare = 0;
    for (const node of this.nodes) {
      const lesser = Math.min(perShare(node), perShare(most));
      this.runnerUpQueuedPerShare = Math.max(this.runnerUpQueuedPerShare, lesser);
      if (perShare(node) > perShare(most)) most = node;
    }
    this.mostOverShare = most;
  }
}

const perShare = (node: Backlogged | undefined): number =>
  node === undefined ? 0 : node.queued / node.weight;
