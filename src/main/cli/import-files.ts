import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import {
  type Database,
  type DirectSource,
  type ImportFailure,
  type ImportOptions,
  type ImportResult,
  readResponseFile,
} from "../../index.js";
import { ignore } from "../../shared/async/promises.js";
import { copyOf } from "../../shared/bytes.js";
import { MIB } from "../../shared/constants.js";
import { present } from "../../shared/errors.js";
import { describeFormat } from "../../shared/files/decode-any.js";
import { type ResponseInput, STANDARD_INPUT } from "../../shared/files/list-responses.js";
import { firstValueIn } from "../../shared/files/read-ssz.js";
import { SignedBlock } from "../../shared/ssz/containers.js";
import { asDirectSource } from "../../shared/wire/byte-source.js";
import { encodeChunk, RESPONSE_CODES } from "../../shared/wire/chunks.js";
import { readStandardInput } from "./standard-input.js";

/** Its `byteOffset` counts from the start of `file`. */
export type FileFailure = ImportFailure & { readonly file: string };

/** The offset that every `SignedBlock` starts with. */
const BLOCK_START = Buffer.from([8, 0, 0, 0]);
/** A file that cannot be imported is read again, to say what it holds, if it is no longer than this. */
const MAX_DESCRIBED_BYTES = 32 * MIB;

/** One that is damaged is passed on too, so that the import names its fault. */
function blockIn(bytes: Buffer): Uint8Array | undefined {
  if (bytes.subarray(0, BLOCK_START.length).equals(BLOCK_START)) return bytes;
  const value = firstValueIn(bytes);
  return value?.type === "SignedBlock" ? value.ssz : undefined;
}

/** A response as it is, and a lone `SignedBlock`, in SSZ or as gossip, as a response. */
function asResponse(source: DirectSource): DirectSource {
  let response: DirectSource | undefined;
  return {
    async readInto(target) {
      if (response) return response.readInto(target);
      let count = await source.readInto(target);
      response = source;
      if (count === 0 || Object.values<unknown>(RESPONSE_CODES).includes(target[0])) return count;
      const pieces: Buffer[] = [];
      // The import refuses what is too long for a block, and needs no more of it for that.
      for (let sizeBytes = 0; count > 0; count = await source.readInto(target)) {
        pieces.push(copyOf(target.subarray(0, count)));
        sizeBytes += count;
        if (sizeBytes > SignedBlock.maxSize) break;
      }
      const bytes = Buffer.concat(pieces);
      const block = blockIn(bytes);
      response = asDirectSource([block ? encodeChunk(RESPONSE_CODES.SUCCESS, block) : bytes]);
      return response.readInto(target);
    },
    close: () => source.close(),
  };
}

/** What a file seems to be, if that is something other than blocks. */
async function describeOtherFile({ path, sizeBytes }: ResponseInput): Promise<string | undefined> {
  if (!sizeBytes || sizeBytes > MAX_DESCRIBED_BYTES) return undefined;
  const bytes = await readFile(path);
  const type = firstValueIn(bytes)?.type;
  if (!type) return describeFormat(bytes);
  return type === "SignedBlock" ? undefined : `holds a ${type}`;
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
      this.#current = asResponse(isPiped ? readStandardInput() : readResponseFile(next.path));
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#current?.close();
  }
}

/** Imports the files as one response, since the pipeline would otherwise empty at the end of each. */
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
  const input = present(inputs[at], "the failed file");
  const { path, sizeBytes } = input;
  const byteOffset = failure.byteOffset - (starts[at] ?? 0);
  const isUnread = byteOffset === 0 && failure.slot === undefined && failure.code !== "ABORTED";
  const kind = isUnread ? await describeOtherFile(input).catch(ignore) : undefined;
  if (kind) {
    const code = "DECODE_ERROR";
    return {
      ...result,
      failure: { ...failure, code, message: `it ${kind}`, byteOffset, file: path },
    };
  }
  // A truncated file runs into the next one, so it is imported again alone to get the real error.
  const mayHaveRunOn = failure.code === "DECODE_ERROR" && sizeBytes && at < starts.length - 1;
  const alone = mayHaveRunOn
    ? await db.importResponse(
        asResponse(asDirectSource(createReadStream(path, { start: byteOffset }))),
      )
    : undefined;
  return { ...result, failure: { ...(alone?.failure ?? failure), byteOffset, file: path } };
}
