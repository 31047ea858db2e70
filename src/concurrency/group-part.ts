/** What the controller knows of the other replicas. */
export interface GroupPart {
  /** Of the group's limit, what this replica may use and what the others do. */
  readonly part: number;
  readonly partHeldElsewhere: number;
  /** As last reported. Nothing if a busy replica is of a version that does not say. */
  readonly seatsInUseElsewhere: number | undefined;
  /** Of the seats above the limit. */
  readonly headroomPart: number;
  /** The shares of the tenants that wait at other replicas. */
  readonly weightElsewhere: number;
  /** Nothing if this replica's own estimate stands. */
  readonly agreedLimit: number | undefined;
  /** Whether this replica's estimate counts. */
  readonly isVoter: boolean;
  readonly isProtecting: boolean;
  readonly seesOutsideLoad: boolean;
  /** Another replica drains the server. */
  readonly isPaused: boolean;
  /** The others are there, but cannot be reached. */
  readonly isCutOff: boolean;
}

export const NO_GROUP: GroupPart = {
  part: 1,
  partHeldElsewhere: 0,
  seatsInUseElsewhere: 0,
  headroomPart: 1,
  weightElsewhere: 0,
  agreedLimit: undefined,
  isVoter: true,
  isProtecting: false,
  seesOutsideLoad: false,
  isPaused: false,
  isCutOff: false,
};
