/**
 * The storage and block-ingestion engine of a Lean Ethereum consensus node.
 *
 * @packageDocumentation
 */

export type { RocksDbTuning } from "./main/backend/rocksdb/options.js";
export type { ChainEvents } from "./main/chain/events.js";
export { type BlockId, parseBlockId } from "./main/chain/reads/locate.js";
export type { StoredBlock, StoredHeader, StoredState } from "./main/chain/reads/stored.js";
export type { ChainReader, ChainView } from "./main/chain/reads/view.js";
export type { WeightedBlock } from "./main/chain/reads/weights.js";
export type { ChainStatus } from "./main/chain/status.js";
export type { BlockOutcome } from "./main/chain/writes/checked-block.js";
export * from "./main/duties/public.js";
export type { Database } from "./main/engine/database.js";
export { openDatabase } from "./main/engine/open.js";
export type { OpenOptions, Tuning } from "./main/engine/options.js";
export { exportWatermarks } from "./main/engine/watermarks.js";
export type { PoolLimit, SignatureGroup } from "./main/fork-choice/vote-pools.js";
export type {
  CheckpointFiles,
  CheckpointUrl,
  CheckpointUrls,
} from "./main/genesis/checkpoint-source.js";
export { type Genesis, readGenesis, type ValidatorKeys } from "./main/genesis/config.js";
export * from "./main/gossip/public.js";
export { readResponseFile } from "./main/ingest/file-source.js";
export type {
  ImportFailure,
  ImportOptions,
  ImportProgress,
  ImportResult,
} from "./main/ingest/import-result.js";
export type { BackupResult } from "./main/maintenance/backup.js";
export type { ExportOptions, ExportResult } from "./main/maintenance/export.js";
export type { MaintenanceOptions, MaintenanceProgress } from "./main/maintenance/task.js";
export type { VerifyResult } from "./main/maintenance/verify.js";
export * from "./main/modules/public.js";
export type { RequestHandlers, Responder } from "./main/serve/responder.js";
export * from "./main/signing/public.js";
export type { Identity } from "./main/store/identity.js";
export type { SigningRole } from "./main/store/keys.js";
export { hasWriter } from "./main/store/lock.js";
export * from "./main/sync/public.js";
export type { Logger } from "./main/telemetry/logger.js";
export type { ByteSource, DirectSource } from "./shared/byte-source.js";
export type { BlockRef, Root } from "./shared/bytes.js";
export type { Clock } from "./shared/clock.js";
export {
  type DatabaseErrorCode,
  type ErrorCode,
  type ErrorDetails,
  type PeerErrorCode,
  type RejectionReason,
  VerityError,
} from "./shared/errors.js";
export type { Compaction } from "./shared/module-store/store-writer.js";
export type { SignedClaim, VerificationRequest, Verifier } from "./shared/tasks/verify.js";
export type { BlockDraft } from "./shared/transition/trial.js";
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
