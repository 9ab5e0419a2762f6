import type { BlockRef, Root } from "../../../shared/bytes.js";
import type { ErrorCode } from "../../../shared/errors.js";

/** How far an import has come. It counts only what is committed, which readers see but which may not be synced yet. */
export interface ImportProgress {
  /** Blocks stored with their states. */
  readonly imported: number;
  /** Blocks stored up to the checkpoint. */
  readonly backfilled: number;
  /** Blocks that were stored already. */
  readonly known: number;
  /** Blocks that were passed over: they lie before the checkpoint, and are too old to keep, came with an empty proof, or are side blocks. */
  readonly expired: number;
  /** The input's bytes that these blocks took. */
  readonly bytes: number;
  /** The last of these blocks. */
  readonly last: BlockRef | undefined;
}

/** Why an import stopped before the end of its input. */
export interface ImportFailure {
  /** The protocol's reason, the peer's error, or such as `ABORTED` and `SOURCE_FAILED`. */
  readonly code: ErrorCode;
  /** For people. */
  readonly message: string;
  /** Where the failed chunk starts in the input. */
  readonly byteOffset: number;
  /** Of the failed block, if it could be decoded. */
  readonly slot?: number;
  /** Of the failed block, if it could be decoded. */
  readonly root?: Root;
}

/** What an import kept. With a `failure`, that is every block before it and none after. */
export interface ImportResult extends ImportProgress {
  /** The head once the import had ended. */
  readonly head: BlockRef;
  /** Absent if the whole input was taken. */
  readonly failure?: ImportFailure;
}

/** How to watch and stop an import. */
export interface ImportOptions {
  /** Ends the import after the current commit, with the failure `ABORTED`. */
  readonly signal?: AbortSignal;
  /** Called as blocks are committed, at least once for each commit. */
  readonly onProgress?: (progress: ImportProgress) => void;
}

export const NO_PROGRESS: ImportProgress = {
  imported: 0,
  backfilled: 0,
  known: 0,
  expired: 0,
  bytes: 0,
  last: undefined,
};
