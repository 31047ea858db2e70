/** The MurmurHash3 finaliser: every input bit changes about half of the output bits. */
function scramble(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}

/**
 * Deals a flow `handSize` different queues out of `queues`, always the same ones. The salt keeps
 * callers from choosing a name whose hand covers a neighbour's.
 */
export function dealHand(flow: string, salt: number, queues: number, handSize: number): number[] {
  let state = salt | 0;
  for (let index = 0; index < flow.length; index++) {
    state = Math.imul(state ^ flow.charCodeAt(index), 0x9e3779b1);
    state ^= state >>> 15;
  }
  // Floyd's sampling: each hand is equally likely, with one draw for each card.
  const hand: number[] = [];
  for (let highest = Math.max(0, queues - handSize); highest < queues; highest++) {
    state = (state + 0x9e3779b9) | 0;
    const card = (scramble(state) >>> 1) % (highest + 1);
    hand.push(hand.includes(card) ? highest : card);
  }
  return hand;
}
