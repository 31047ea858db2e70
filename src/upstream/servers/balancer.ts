export interface Candidate {
  /** Seats in use. */
  readonly load: number;
  readonly seatLimit: number;
  readonly watches: number;
  /** From 0 to 1: the part of an even share that it should take while it starts slowly. */
  readonly warmth: number;
  /** From 0 to 1, of its latest requests. */
  readonly failureRate: number;
  /** It may be chosen once this has grown to 1. */
  credit: number;
  lastTurn: number;
}

/** Tenants cause failures too, at all servers alike. So only a lead over the others counts. */
const TOLERATED_LEAD = 0.1;
/** Of an even share: enough to see a failing server recover. */
const LEAST_PART = 0.04;

/**
 * Picks the server with the most room under its own limit, or for a watch the one with the fewest.
 * A server that is cold or fails fast always looks empty, so those are rationed by turns instead.
 * Undefined only if there is no candidate.
 */
export function chooseServer<T extends Candidate>(
  servers: readonly T[],
  isWatch: boolean,
): T | undefined {
  let lowestRate = 1;
  let latestTurn = 0;
  for (const { failureRate, lastTurn } of servers) {
    lowestRate = Math.min(lowestRate, failureRate);
    latestTurn = Math.max(latestTurn, lastTurn);
  }

  let bestInTurn: T | undefined;
  let bestSound: T | undefined;
  for (const server of servers) {
    const lead = server.failureRate - lowestRate;
    const isSound = lead <= TOLERATED_LEAD;
    const part = server.warmth * (isSound ? 1 : Math.max(LEAST_PART, (1 - lead) ** 2));
    server.credit = part === 1 ? 1 : Math.min(1, server.credit + part / servers.length);
    if (server.credit === 1 && isBetter(server, bestInTurn, isWatch)) bestInTurn = server;
    if (isSound && isBetter(server, bestSound, isWatch)) bestSound = server;
  }

  // A cold server's own limit starts low, and it may fill that before another is overfilled.
  const isInTurnFit = bestInTurn !== undefined && (isWatch || roomOf(bestInTurn) > 0);
  const chosen = isInTurnFit ? bestInTurn : bestSound;
  if (chosen === undefined) return undefined;
  chosen.credit = 0;
  chosen.lastTurn = latestTurn + 1;
  return chosen;
}

function isBetter(server: Candidate, rival: Candidate | undefined, isWatch: boolean): boolean {
  if (rival === undefined) return true;
  if (isWatch && server.watches !== rival.watches) return server.watches < rival.watches;
  const room = roomOf(server);
  const rivalRoom = roomOf(rival);
  return room === rivalRoom ? server.lastTurn < rival.lastTurn : room > rivalRoom;
}

function roomOf({ load, seatLimit }: Candidate): number {
  return seatLimit === 0 ? -Infinity : 1 - load / seatLimit;
}
