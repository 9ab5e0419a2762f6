import type { BlockRef } from "../../shared/bytes.js";
import type { VerityError } from "../../shared/errors.js";
import type { ReceivedChunk } from "./response-reader.js";

/** Why and where an import stops. */
export interface ImportStop {
  readonly error: VerityError;
  /** Of the chunk, in the input. */
  readonly byteOffset: number;
  /** The block at fault, if it could be decoded. */
  readonly block?: BlockRef;
}

/** A block, and the place in a slab that it is unpacked to. */
export interface PlacedChunk {
  /** Absent if its SSZ lies in its record already. */
  readonly received?: ReceivedChunk;
  readonly recordAt: number;
  readonly payloadBytes: number;
  /** Where the chunk starts and ends in the input. */
  readonly byteOffset: number;
  readonly byteEnd: number;
}

/** The blocks of one slab: one task for a worker. A `stop` comes after them. */
export interface FilledSlab {
  readonly slab: Buffer;
  readonly chunks: readonly PlacedChunk[];
  readonly stop?: ImportStop;
}

/** How `fillSlabs` gets slabs from the pipeline. */
export interface SlabAllocator {
  /** Aborts when the import has ended, after which its slabs may belong to another. */
  readonly signal: AbortSignal;
  /** The pipeline returns the slab to the pool once its blocks are written. */
  takeSlab(): Promise<Buffer>;
  /** Keeps the chunk's buffer until the chunk is unpacked, or the import has ended. */
  retain(chunk: ReceivedChunk): void;
}
