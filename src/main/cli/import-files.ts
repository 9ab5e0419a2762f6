import { createReadStream } from "node:fs";
import {
  type Database,
  type DirectSource,
  type ImportFailure,
  type ImportOptions,
  type ImportResult,
  readResponseFile,
} from "../../index.js";
import { asDirectSource } from "../../shared/byte-source.js";
import { copyOf } from "../../shared/bytes.js";
import { present } from "../../shared/errors.js";
import { SignedBlock } from "../../shared/ssz/containers.js";
import { encodeChunk, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import { type ResponseInput, STANDARD_INPUT } from "./list-import-files.js";

/** Its `byteOffset` counts from the start of `file`. */
export type FileFailure = ImportFailure & { readonly file: string };

/** The offset that every `SignedBlock` starts with, and no response can. */
const BLOCK_START = Buffer.from([8, 0, 0, 0]);

/** A response as it is, and a lone `SignedBlock`, as `block --out` writes it, as a response. */
function asResponse(source: DirectSource): DirectSource {
  let response: DirectSource | undefined;
  return {
    async readInto(target) {
      if (response) return response.readInto(target);
      let count = await source.readInto(target);
      const start = target.subarray(0, Math.min(count, BLOCK_START.length));
      response = source;
      if (count === 0 || start.some((byte, at) => byte !== BLOCK_START[at])) return count;
      const block: Buffer[] = [];
      // The import refuses what is too long for a block, and needs no more of it for that.
      for (let bytes = 0; count > 0; count = await source.readInto(target)) {
        block.push(copyOf(target.subarray(0, count)));
        bytes += count;
        if (bytes > SignedBlock.maxSize) break;
      }
      response = asDirectSource([encodeChunk(RESPONSE_CODES.SUCCESS, Buffer.concat(block))]);
      return response.readInto(target);
    },
    close: () => source.close(),
  };
}

/** The inputs end to end, each opened when its turn comes. */
class JoinedInputs implements DirectSource {
  /** Where each input that has been opened starts. */
  readonly starts: number[] = [];
  readonly #inputs: readonly ResponseInput[];
  #current: DirectSource | undefined;
  #offset = 0;
  #isClosed = false;

  constructor(inputs: readonly ResponseInput[]) {
    this.#inputs = inputs;
  }

  async readInto(target: Uint8Array): Promise<number> {
    for (;;) {
      const count = (await this.#current?.readInto(target)) ?? 0;
      this.#offset += count;
      const next = this.#inputs[this.starts.length];
      if (count > 0 || !next || this.#isClosed) return count;
      this.#current?.close();
      this.starts.push(this.#offset);
      const isPiped = next.path === STANDARD_INPUT;
      this.#current = asResponse(
        isPiped ? asDirectSource(process.stdin) : readResponseFile(next.path),
      );
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#current?.close();
    // A pipe that is still open would keep the process alive.
    if (this.#inputs[this.starts.length - 1]?.path === STANDARD_INPUT) process.stdin.destroy();
  }
}

/** Imports the files as one response, since the pipeline would run dry at the end of each. */
export async function importFiles(
  db: Database,
  inputs: readonly ResponseInput[],
  options: ImportOptions,
): Promise<Omit<ImportResult, "failure"> & { readonly failure?: FileFailure }> {
  const joined = new JoinedInputs(inputs);
  const { failure, ...result } = await db.importResponse(joined, options);
  const { starts } = joined;
  if (!failure) return result;
  const at = Math.max(
    0,
    starts.findLastIndex((start) => start <= failure.byteOffset),
  );
  const { path, sizeBytes } = present(inputs[at], "the failed file");
  const byteOffset = failure.byteOffset - (starts[at] ?? 0);
  // A truncated file runs into the next one, so it is imported again alone to get the real error.
  const mayHaveRunOn = failure.code === "DECODE_ERROR" && sizeBytes && at < starts.length - 1;
  const alone = mayHaveRunOn
    ? await db.importResponse(
        asResponse(asDirectSource(createReadStream(path, { start: byteOffset }))),
      )
    : undefined;
  return { ...result, failure: { ...(alone?.failure ?? failure), byteOffset, file: path } };
}
