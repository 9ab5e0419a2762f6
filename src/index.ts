/**
 * The storage and block-ingestion engine of a Lean Ethereum consensus node.
 *
 * @packageDocumentation
 */

export type { Database } from "./main/database/database.js";
export { openDatabase } from "./main/database/open-database.js";
export type { OpenOptions, Tuning } from "./main/database/options.js";
export type { ChainComparison, ChainSide } from "./main/diagnostics/compare-chains.js";
export {
  diffStates,
  type StateComparison,
  type StateDifference,
} from "./main/diagnostics/diff-states.js";
export type { SlotExplanation } from "./main/diagnostics/explain-slot.js";
export { fetchState } from "./main/diagnostics/fetch-state.js";
export type {
  Equivocation,
  Incident,
  IncidentBase,
  IncidentList,
  IncidentOptions,
  Reorg,
  Stall,
} from "./main/diagnostics/incidents/incident.js";
export type { NetworkProblem, NetworkReport } from "./main/diagnostics/record/listening-log.js";
export type { RejectedBlock } from "./main/diagnostics/rejected/rejected-block-store.js";
export type { Cause, CauseCode } from "./main/diagnostics/report/causes.js";
export type { OutlineBlock, TreeOutline } from "./main/diagnostics/report/outline-tree.js";
export { readValidatorNodes } from "./main/diagnostics/report/validator-nodes-file.js";
export type {
  TargetProgress,
  ValidatorActivity,
  ValidatorNodes,
  ValidatorOptions,
  ValidatorReport,
} from "./main/diagnostics/report/validator-report.js";
export {
  type TracedState,
  type TracedVote,
  type TransitionTrace,
  traceTransition,
} from "./main/diagnostics/trace-transition.js";
export type { RocksDbTuning } from "./main/engine/backend/rocksdb/options.js";
export type { ChainStatus } from "./main/engine/chain/chain-status.js";
export { type BlockId, parseBlockId } from "./main/engine/chain/reads/block-id.js";
export type {
  StoredBlock,
  StoredHeader,
  StoredState,
} from "./main/engine/chain/reads/blocks-and-states.js";
export type { ChainReader, ChainView } from "./main/engine/chain/reads/committed-chain.js";
export type { WeightedBlock } from "./main/engine/chain/reads/fork-choice-weights.js";
export type { BlockOutcome } from "./main/engine/chain/writes/block-rows.js";
export type { SignatureGroup } from "./main/engine/fork-choice/vote-pools.js";
export {
  formatGenesis,
  type Genesis,
  readGenesis,
  type ValidatorKeys,
} from "./main/engine/genesis/genesis-file.js";
export type {
  CheckpointFiles,
  CheckpointUrl,
} from "./main/engine/genesis/load-checkpoint.js";
export type { ChainHistory, HeldHistory } from "./main/engine/history/chain-history.js";
export type {
  CheckpointOptions,
  CheckpointResult,
} from "./main/engine/history/move-to-checkpoint.js";
export { decodeResponse, identifyBlock } from "./main/engine/ingest/decode-response.js";
export type {
  ImportFailure,
  ImportOptions,
  ImportProgress,
  ImportResult,
} from "./main/engine/ingest/import-result.js";
export type { BackupResult } from "./main/engine/maintenance/backup.js";
export type { ExportOptions, ExportResult } from "./main/engine/maintenance/export.js";
export type {
  MaintenanceOptions,
  MaintenanceProgress,
} from "./main/engine/maintenance/progress.js";
export type { VerifyOptions, VerifyResult } from "./main/engine/maintenance/verify.js";
export { hasWriter } from "./main/engine/store/datadir-lock.js";
export type { Identity } from "./main/engine/store/format-and-chain-identity.js";
export type { SigningRole } from "./main/engine/store/key-codecs.js";
export type { PeerReport } from "./main/engine/store/peer-reports.js";
export type { ModuleView } from "./main/modules/module-store-view.js";
export { openModuleStores } from "./main/modules/module-stores.js";
export type { ModuleChange } from "./main/modules/plan-module-changes.js";
export type {
  ModuleFailure,
  ModuleStatus,
  StoredModule,
  StoreStatus,
} from "./main/modules/status.js";
export type { ModuleStores, Modules } from "./main/modules/types.js";
export type { BlockProposal } from "./main/node/duties/build-block.js";
export type { TrialResult } from "./main/node/duties/duties.js";
export type { ChainEvents, GossipKind } from "./main/node/events.js";
export type { GossipOptions } from "./main/node/gossip/gossip.js";
export type { BlockResult } from "./main/node/gossip/gossip-blocks.js";
export type { GossipVerdict } from "./main/node/gossip/verdict.js";
export type { RequestHandlers, Responder } from "./main/node/serve/responder.js";
export { exportWatermarks } from "./main/node/signing/export-watermarks.js";
export type { SigningGuard } from "./main/node/signing/signing-guard.js";
export {
  parseWatermarks,
  type Watermark,
  type WatermarkExport,
} from "./main/node/signing/watermark-file.js";
export { PeerScore } from "./main/node/sync/peer-score.js";
export { PeerSet, type SyncPeer } from "./main/node/sync/peer-set.js";
export type {
  FetchOptions,
  FetchResult,
  PeerFault,
  SyncOptions,
  SyncProgress,
  SyncResult,
} from "./main/node/sync/types.js";
export type { BlockRef, Root, SlotRange } from "./shared/bytes.js";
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
export type { PoolLimit } from "./shared/fair-share.js";
export { type Decoded, decodeAny } from "./shared/files/decode-any.js";
export type { DecodedValue } from "./shared/files/identify-ssz.js";
export type { Rewind, RewindOptions } from "./shared/modules/store/rewind.js";
export type { EntryPage, ModuleEntry } from "./shared/modules/store/snapshot.js";
export type { Compaction } from "./shared/modules/store/store-writer.js";
export type { KeyPage } from "./shared/modules/store/types.js";
export type { PlainVote, VoteCheckpoint } from "./shared/ssz/attestation-data.js";
export type { SszTypeName } from "./shared/ssz/values.js";
export type { SignedClaim, VerificationRequest, Verifier } from "./shared/tasks/verify.js";
export type { Logger } from "./shared/telemetry.js";
export type { SkipRule } from "./shared/transition/attestations.js";
export type { BlockDraft } from "./shared/transition/draft-block.js";
export type { ByteSource, DirectSource } from "./shared/wire/byte-source.js";
export { readResponseFile } from "./shared/wire/byte-source.js";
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
