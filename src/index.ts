/**
 * The storage and block-ingestion engine of a Lean Ethereum consensus node.
 *
 * @packageDocumentation
 */

export type { RocksDbTuning } from "./main/backend/rocksdb/options.js";
export type { ChainStatus } from "./main/chain/chain-status.js";
export type { ChainEvents } from "./main/chain/events.js";
export { type BlockId, parseBlockId } from "./main/chain/reads/block-id.js";
export type {
  StoredBlock,
  StoredHeader,
  StoredState,
} from "./main/chain/reads/blocks-and-states.js";
export type { ChainReader, ChainView } from "./main/chain/reads/committed-chain.js";
export type { WeightedBlock } from "./main/chain/reads/fork-choice-weights.js";
export type { BlockOutcome } from "./main/chain/writes/checked-block.js";
export * from "./main/duties/public.js";
export type { Database } from "./main/engine/database.js";
export { exportWatermarks } from "./main/engine/export-watermarks.js";
export { openDatabase } from "./main/engine/open-database.js";
export type { OpenOptions, Tuning } from "./main/engine/options.js";
export type { PoolLimit, SignatureGroup } from "./main/fork-choice/vote-pools.js";
export { type Genesis, readGenesis, type ValidatorKeys } from "./main/genesis/genesis-file.js";
export type {
  CheckpointFiles,
  CheckpointUrl,
  CheckpointUrls,
} from "./main/genesis/load-checkpoint.js";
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
export type { MaintenanceOptions, MaintenanceProgress } from "./main/maintenance/progress.js";
export type { VerifyResult } from "./main/maintenance/verify.js";
export * from "./main/modules/public.js";
export type { RequestHandlers, Responder } from "./main/serve/responder.js";
export * from "./main/signing/public.js";
export { hasWriter } from "./main/store/datadir-lock.js";
export type { Identity } from "./main/store/format-and-chain-identity.js";
export type { SigningRole } from "./main/store/key-codecs.js";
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
