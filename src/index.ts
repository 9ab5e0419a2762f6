/**
 * The storage and block-ingestion engine of a Lean Ethereum consensus node.
 *
 * @packageDocumentation
 */

export type { RocksDbTuning } from "./main/backend/rocksdb/options.js";
export type { ChainStatus } from "./main/chain/chain-status.js";
export type { ChainEvents, GossipKind } from "./main/chain/events.js";
export { type BlockId, parseBlockId } from "./main/chain/reads/block-id.js";
export type {
  StoredBlock,
  StoredHeader,
  StoredState,
} from "./main/chain/reads/blocks-and-states.js";
export type { ChainReader, ChainView } from "./main/chain/reads/committed-chain.js";
export type { WeightedBlock } from "./main/chain/reads/fork-choice-weights.js";
export type { BlockOutcome } from "./main/chain/writes/checked-block.js";
export type { ChainComparison, ChainSide } from "./main/diagnostics/compare-chains.js";
export {
  diffStates,
  type StateComparison,
  type StateDifference,
} from "./main/diagnostics/diff-states.js";
export type { SlotExplanation } from "./main/diagnostics/explain-slot.js";
export { fetchState } from "./main/diagnostics/fetch-state.js";
export type { RejectedBlock } from "./main/diagnostics/rejected-block-store.js";
export {
  type TracedState,
  type TracedVote,
  type TransitionTrace,
  traceTransition,
} from "./main/diagnostics/trace-transition.js";
export { readValidatorNodes } from "./main/diagnostics/validator-nodes-file.js";
export type {
  TargetProgress,
  ValidatorActivity,
  ValidatorNodes,
  ValidatorOptions,
  ValidatorReport,
} from "./main/diagnostics/validator-report.js";
export type { BlockProposal } from "./main/duties/build-block.js";
export type { TrialResult } from "./main/duties/duties.js";
export type { Database } from "./main/engine/database.js";
export { exportWatermarks } from "./main/engine/export-watermarks.js";
export { openDatabase } from "./main/engine/open-database.js";
export type { OpenOptions, Tuning } from "./main/engine/options.js";
export { type Decoded, decodeAny } from "./main/files/decode-any.js";
export type { DecodedValue } from "./main/files/identify-ssz.js";
export type { PoolLimit, SignatureGroup } from "./main/fork-choice/vote-pools.js";
export {
  formatGenesis,
  type Genesis,
  readGenesis,
  type ValidatorKeys,
} from "./main/genesis/genesis-file.js";
export type {
  CheckpointFiles,
  CheckpointUrl,
} from "./main/genesis/load-checkpoint.js";
export type { GossipOptions } from "./main/gossip/gossip.js";
export type { BlockResult } from "./main/gossip/gossip-blocks.js";
export type { GossipVerdict } from "./main/gossip/verdict.js";
export { decodeResponse, identifyBlock } from "./main/ingest/decode-block-response.js";
export { readResponseFile } from "./main/ingest/file-source.js";
export type {
  ImportFailure,
  ImportOptions,
  ImportProgress,
  ImportResult,
} from "./main/ingest/import-result.js";
export type { BackupResult } from "./main/maintenance/backup.js";
export type { ExportOptions, ExportResult } from "./main/maintenance/export.js";
export type { MaintenanceOptions, MaintenanceProgress } from "./main/maintenance/progress.js";
export type { VerifyResult } from "./main/maintenance/verify.js";
export type { ModuleView } from "./main/modules/module-store-view.js";
export { openModuleStores } from "./main/modules/module-stores.js";
export type { ModuleChange } from "./main/modules/plan-module-changes.js";
export type { ModuleStatus, StoredModule, StoreStatus } from "./main/modules/status.js";
export type { ModuleStores, Modules } from "./main/modules/types.js";
export type { RequestHandlers, Responder } from "./main/serve/responder.js";
export type { SigningGuard } from "./main/signing/signing-guard.js";
export {
  parseWatermarks,
  type Watermark,
  type WatermarkExport,
} from "./main/signing/watermark-file.js";
export { hasWriter } from "./main/store/datadir-lock.js";
export type { Identity } from "./main/store/format-and-chain-identity.js";
export type { SigningRole } from "./main/store/key-codecs.js";
export type { PeerReport } from "./main/store/peer-reports.js";
export { PeerScore } from "./main/sync/peer-score.js";
export { PeerSet, type SyncPeer } from "./main/sync/peer-set.js";
export type {
  FetchOptions,
  FetchResult,
  PeerFault,
  SyncOptions,
  SyncProgress,
  SyncResult,
} from "./main/sync/types.js";
export type { Logger } from "./main/telemetry/logger.js";
export type { ByteSource, DirectSource } from "./shared/byte-source.js";
export type { BlockRef, Root } from "./shared/bytes.js";
export { fromHex, parseRoot, toHex, ZERO_ROOT } from "./shared/bytes.js";
export {
  type ChainParameters,
  INTERVAL_MS,
  type SchemeName,
  SIGNATURE_SCHEMES,
  type SignatureScheme,
} from "./shared/chain-parameters.js";
export type { Clock } from "./shared/clock.js";
export {
  HISTORICAL_ROOTS_LIMIT,
  INTERVALS_PER_SLOT,
  MAX_ATTESTATIONS_DATA,
  MAX_PAYLOAD_BYTES,
  MAX_PROOF_BYTES,
  MAX_REQUEST_BLOCKS,
  MIN_SLOTS_FOR_BLOCK_REQUESTS,
  VALIDATOR_REGISTRY_LIMIT,
} from "./shared/constants.js";
export {
  type DatabaseErrorCode,
  type ErrorCode,
  type ErrorDetails,
  type PeerErrorCode,
  type RejectionReason,
  VerityError,
} from "./shared/errors.js";
export type { SlotRange } from "./shared/module-store/cursor.js";
export type { Rewind, RewindOptions } from "./shared/module-store/rewind.js";
export type { EntryPage, ModuleEntry } from "./shared/module-store/snapshot.js";
export type { KeyPage } from "./shared/module-store/store-interface.js";
export type { Compaction } from "./shared/module-store/store-writer.js";
export type { PlainVote, VoteCheckpoint } from "./shared/plain-vote.js";
export type { SszTypeName } from "./shared/ssz/named-types.js";
export type { SignedClaim, VerificationRequest, Verifier } from "./shared/tasks/verify.js";
export type { SkipRule } from "./shared/transition/attestations.js";
export type { BlockDraft } from "./shared/transition/draft-block.js";
export {
  decodeStatusRequest,
  decodeStatusResponse,
  encodeBlocksByRangeRequest,
  encodeBlocksByRootRequest,
  encodeStatusRequest,
  type PeerStatus,
  PROTOCOL_IDS,
} from "./shared/wire/requests.js";
export { decodeGossip, encodeGossip } from "./shared/wire/snappy.js";
