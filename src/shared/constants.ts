/** A slot has this many intervals. */
export const INTERVALS_PER_SLOT = 5;

/** The most slots that a state's history holds, and so the last slot of this fork. */
export const HISTORICAL_ROOTS_LIMIT = 2 ** 18;
/** The most validators. */
export const VALIDATOR_REGISTRY_LIMIT = 2 ** 12;
/** The most distinct votes in a block. */
export const MAX_ATTESTATIONS_DATA = 8;
/** The longest proof. */
export const MAX_PROOF_BYTES = 2 ** 19;

/** The most blocks that one request may ask for. */
export const MAX_REQUEST_BLOCKS = 1024;
/** The longest chunk or gossip message, unpacked. */
export const MAX_PAYLOAD_BYTES = 10 * 2 ** 20;
/** How many slots back a node must serve ranges. */
export const MIN_SLOTS_FOR_BLOCK_REQUESTS = 3600;
export const RESPONSE_TIMEOUT_MS = 10_000;

/** A node stops its duties, and says that it syncs, when its head lags the clock by more. */
export const MAX_LAG_SLOTS = 4;

/** A validator without a vote in so many slots is called silent. */
export const SILENT_SLOTS = 4;
/** Finality has stalled when it lags the clock by more. In good health it lags by three slots. */
export const STALL_SLOTS = 8;

export const FORK_VERSION = 4;
/** Names the fork in gossip topics. */
export const FORK_DIGEST = "12345678";

export const MIB = 2 ** 20;
/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;
