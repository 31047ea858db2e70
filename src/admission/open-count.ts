/** Where limits apply to each flow, all flows together get this many times the limit. */
export const FLOWS_AT_THEIR_LIMIT = 4;

/** Counts one kind of thing that a tenant has open, for each flow if its limits apply that way. */
export class OpenCount {
  total = 0;
  private readonly byFlow: Map<string, number> | undefined;

  /** What counts here counts in `outer` too. */
  constructor(
    isPerFlow: boolean,
    private readonly outer?: OpenCount,
  ) {
    this.byFlow = isPerFlow ? new Map() : undefined;
  }

  /** Which bound has no room for one more, if any. `elsewhere` are open at other replicas. */
  boundMet(flow: string, limit: number, elsewhere = 0): 'limit' | 'all-flows' | undefined {
    const { byFlow } = this;
    const total = this.total + elsewhere;
    if (byFlow === undefined) return total >= limit ? 'limit' : undefined;
    if ((byFlow.get(flow) ?? 0) >= limit) return 'limit';
    return total >= limit * FLOWS_AT_THEIR_LIMIT ? 'all-flows' : undefined;
  }

  add(flow: string, change: 1 | -1): void {
    const { byFlow } = this;
    this.total += change;
    this.outer?.add(flow, change);
    if (byFlow === undefined) return;
    const count = (byFlow.get(flow) ?? 0) + change;
    if (count === 0) byFlow.delete(flow);
    else byFlow.set(flow, count);
  }
}
