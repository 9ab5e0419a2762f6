export { parseRoot, toHex, ZERO_ROOT } from "../../shared/bytes.js";
export {
  HISTORICAL_ROOTS_LIMIT,
  INTERVAL_MS,
  INTERVALS_PER_SLOT,
  MAX_ATTESTATIONS_DATA,
  MAX_PAYLOAD_BYTES,
  MAX_PROOF_BYTES,
  MAX_REQUEST_BLOCKS,
  MIN_SLOTS_FOR_BLOCK_REQUESTS,
  VALIDATOR_REGISTRY_LIMIT,
} from "../../shared/constants.js";
export type { BlockProposal } from "./build-block.js";
export type { TrialResult } from "./duties.js";
export { fromHex } from "./hex.js";
