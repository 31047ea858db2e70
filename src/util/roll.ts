export interface Enrolled {
  /** Only its roll writes this. Negative while it is on none. */
  rollPosition: number;
}

/**
 * An unordered set for what every request joins and leaves. A `Set` would be rebuilt all the time,
 * and V8 keeps the discarded tables, with every request in them, until its next full collection.
 */
export class Roll<Member extends Enrolled> {
  private readonly members: Member[] = [];

  get size(): number {
    return this.members.length;
  }

  add(member: Member): void {
    if (member.rollPosition < 0) member.rollPosition = this.members.push(member) - 1;
  }

  /** Gives whether it was on the roll. */
  delete(member: Member): boolean {
    const { rollPosition } = member;
    const last = rollPosition < 0 ? undefined : this.members.pop();
    if (last === undefined) return false;
    if (last !== member) this.members[rollPosition] = last;
    last.rollPosition = rollPosition;
    member.rollPosition = -1;
    return true;
  }

  /** Skips those that leave meanwhile, and those that join. */
  *[Symbol.iterator](): Generator<Member> {
    for (const member of this.members.slice()) if (member.rollPosition >= 0) yield member;
  }
}
