export const INTERVALS_PER_SLOT = 5;
export const INTERVAL_MS = 800;

export const HISTORICAL_ROOTS_LIMIT = 2 ** 18;
export const VALIDATOR_REGISTRY_LIMIT = 2 ** 12;
export const MAX_ATTESTATIONS_DATA = 8;
export const MAX_PROOF_BYTES = 2 ** 19;
export const PUBLIC_KEY_BYTES = 52;

export const MAX_REQUEST_BLOCKS = 1024;
export const MAX_PAYLOAD_BYTES = 10 * 2 ** 20;
export const MIN_SLOTS_FOR_BLOCK_REQUESTS = 3600;
export const RESPONSE_TIMEOUT_MS = 10_000;

export const FORK_VERSION = 4;

export const MIB = 2 ** 20;
/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;
