import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { MAX_REQUEST_BLOCKS } from "../../../shared/constants.js";
import { VerityError } from "../../../shared/errors.js";
import { writeStream } from "../../../shared/files/write-stream.js";
import { MAX_BLOCK_BYTES } from "../../../shared/tasks/slab-block-layout.js";
import { RESPONSE_CODES } from "../../../shared/wire/chunks.js";
import { plainChunkBytes, writePlainChunk } from "../../../shared/wire/uncompressed-frames.js";
import { formatGenesis } from "../../engine/genesis/genesis-file.js";
import type { GeneratedBlock } from "./block-builder.js";
import type { GeneratedChain } from "./generate-chain.js";

/** What `writeChain` wrote. */
export interface WrittenChain {
  /** The path of `config.yaml`. */
  readonly genesisFile: string;
  /** In the order to import them. */
  readonly responseFiles: readonly string[];
  /** Those of every branch. */
  readonly blocks: number;
  /** The size of the responses together. */
  readonly bytes: number;
}

function fileNameOf(slot: number): string {
  const first = slot - ((slot - 1) % MAX_REQUEST_BLOCKS);
  const padded = (value: number): string => String(value).padStart(7, "0");
  return `${padded(first)}-${padded(first + MAX_REQUEST_BLOCKS - 1)}.ssz_snappy`;
}

/** Writes `config.yaml`, and in `ranges/` a response for each 1,024 slots, into a new or empty folder. */
export async function writeChain(
  chain: GeneratedChain,
  folder: string,
  onBlock?: (block: GeneratedBlock) => void,
): Promise<WrittenChain> {
  await mkdir(folder, { recursive: true });
  // Responses left from another chain would be imported along with these.
  if ((await readdir(folder)).length > 0)
    throw new VerityError("INVALID_ARGUMENT", `${folder} is not empty`);
  const genesisFile = join(folder, "config.yaml");
  await writeFile(genesisFile, formatGenesis(chain.genesis));
  await mkdir(join(folder, "ranges"));

  const responseFiles: string[] = [];
  const source = chain.blocks()[Symbol.iterator]();
  const chunkMemory = Buffer.allocUnsafeSlow(plainChunkBytes(MAX_BLOCK_BYTES));
  let next = source.next();
  let blocks = 0;
  let bytes = 0;
  /** Each chunk is valid until the next is asked for. */
  function* chunksOf(name: string): Generator<Buffer> {
    for (; !next.done && fileNameOf(next.value.slot) === name; next = source.next()) {
      const chunk = chunkMemory.subarray(0, plainChunkBytes(next.value.ssz.length));
      writePlainChunk(chunk, RESPONSE_CODES.SUCCESS, [next.value.ssz]);
      yield chunk;
      blocks++;
      bytes += chunk.length;
      onBlock?.(next.value);
    }
  }
  while (!next.done) {
    const name = fileNameOf(next.value.slot);
    const path = join(folder, "ranges", name);
    responseFiles.push(path);
    await writeStream(path, chunksOf(name));
  }
  return { genesisFile, responseFiles, blocks, bytes };
}
