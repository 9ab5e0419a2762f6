import { createReadStream } from "node:fs";
import {
  type Database,
  type ImportFailure,
  type ImportOptions,
  type ImportResult,
  readResponseFile,
} from "../../index.js";
import { present } from "../../shared/errors.js";
import { SignedBlock } from "../../shared/ssz/types.js";
import { encodeChunk, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import { type ResponseInput, STANDARD_INPUT } from "./response-paths.js";

/** Its `byteOffset` counts from the start of `file`. */
export type FileFailure = ImportFailure & { readonly file: string };

/** The offset that every `SignedBlock` starts with, and no response can. */
const BLOCK_START = Buffer.from([8, 0, 0, 0]);

/** A response as it is, and a lone `SignedBlock`, as `block --out` writes it, as a response. */
async function* asResponse(source: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const block: Buffer[] = [];
  let isBlock: boolean | undefined;
  let blockBytes = 0;
  for await (const piece of source) {
    isBlock ??= piece.subarray(0, BLOCK_START.length).every((byte, at) => byte === BLOCK_START[at]);
    if (!isBlock) {
      yield piece;
      continue;
    }
    block.push(Buffer.from(piece));
    blockBytes += piece.length;
    // The import refuses what is too long for a block, and needs no more of it for that.
    if (blockBytes > SignedBlock.maxSize) break;
  }
  if (isBlock) yield encodeChunk(RESPONSE_CODES.SUCCESS, Buffer.concat(block));
}

/** Imports the files as one response, since the pipeline would run dry at the end of each. */
export async function importFiles(
  db: Database,
  inputs: readonly ResponseInput[],
  options: ImportOptions,
): Promise<Omit<ImportResult, "failure"> & { readonly failure?: FileFailure }> {
  const starts: number[] = [];
  let isReadingStandardInput = false;
  async function* joined(): AsyncGenerator<Uint8Array> {
    let offset = 0;
    for (const { path } of inputs) {
      starts.push(offset);
      isReadingStandardInput = path === STANDARD_INPUT;
      const source = isReadingStandardInput ? process.stdin : readResponseFile(path);
      for await (const piece of asResponse(source)) {
        offset += piece.length;
        yield piece;
      }
    }
  }

  const { failure, ...result } = await db.importResponse(joined(), options).finally(() => {
    // A pipe that is still open would keep the process alive.
    if (isReadingStandardInput) process.stdin.destroy();
  });
  if (!failure) return result;
  const at = Math.max(
    0,
    starts.findLastIndex((start) => start <= failure.byteOffset),
  );
  const { path, sizeBytes } = present(inputs[at], "the failed file");
  const byteOffset = failure.byteOffset - (starts[at] ?? 0);
  // A file that is cut short has run on into the next. Alone, its end gives the true reason.
  const mayHaveRunOn = failure.code === "DECODE_ERROR" && sizeBytes && at < starts.length - 1;
  const alone = mayHaveRunOn
    ? await db.importResponse(asResponse(createReadStream(path, { start: byteOffset })))
    : undefined;
  return { ...result, failure: { ...(alone?.failure ?? failure), byteOffset, file: path } };
}
