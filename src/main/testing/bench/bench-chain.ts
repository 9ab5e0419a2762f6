import { type FileHandle, open } from "node:fs/promises";
import { abortError, ignore } from "../../../shared/async/promises.js";
import { MIB } from "../../../shared/constants.js";
import { VerityError } from "../../../shared/errors.js";
import type { ByteSource, DirectSource } from "../../../shared/wire/byte-source.js";
import type { Database } from "../../database/database.js";
import type { OpenOptions } from "../../database/options.js";
import type { Genesis } from "../../engine/genesis/genesis-file.js";

/** How a database for a chain is created. */
export type ChainStart = Pick<OpenOptions, "checkpoint"> & { readonly genesis: Genesis };

/** The blocks to measure with, as one response in a file. */
export interface BenchChain {
  readonly start: ChainStart;
  readonly file: string;
  /** Where each block's chunk ends in the file. */
  readonly ends: readonly number[];
}

/** A longer chain would take longer, and give the same figures. */
const MAX_BLOCKS = 20_000;
const MAX_BYTES = 1024 * MIB;

/** Saves the first of these chunks, each of which is read before the next is asked for. */
export async function saveChain(
  start: ChainStart,
  chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  file: string,
  signal: AbortSignal,
): Promise<BenchChain> {
  const ends: number[] = [];
  const handle = await open(file, "wx");
  try {
    let sizeBytes = 0;
    for await (const chunk of chunks) {
      if (signal.aborted) throw abortError(signal);
      await handle.appendFile(chunk);
      sizeBytes += chunk.length;
      if (ends.push(sizeBytes) >= MAX_BLOCKS || sizeBytes >= MAX_BYTES) break;
    }
    // Or the first measurement would share the disk with these bytes.
    await handle.datasync();
  } finally {
    await handle.close();
  }
  return { start, file, ends };
}

/** The bytes of the chain's first `blocks` blocks. */
export const bytesOf = ({ ends }: BenchChain, blocks: number): number => ends[blocks - 1] ?? 0;

/** The response with the chain's blocks from number `from` up to, but not including, `to`. */
export function responseOf(chain: BenchChain, from: number, to: number): DirectSource {
  const end = bytesOf(chain, to);
  let at = bytesOf(chain, from);
  let file: Promise<FileHandle> | undefined;
  return {
    async readInto(target) {
      file ??= open(chain.file);
      const { bytesRead } = await (await file).read(
        target,
        0,
        Math.min(target.length, end - at),
        at,
      );
      at += bytesRead;
      return bytesRead;
    },
    close: () => void file?.then((opened) => opened.close()).catch(ignore),
  };
}

/** Resolves once the blocks are on disk. A figure for an import that failed would mean nothing, so that throws. */
export async function importAll(
  db: Database,
  source: ByteSource,
  signal?: AbortSignal,
): Promise<void> {
  const { failure } = await db.importResponse(source, signal && { signal });
  if (failure?.code === "ABORTED" && signal) throw abortError(signal);
  if (failure) {
    const block = failure.slot === undefined ? "a block" : `the block of slot ${failure.slot}`;
    throw new VerityError(failure.code, `cannot import ${block}: ${failure.message}`);
  }
  await db.flush();
}
