import { type FileHandle, mkdir, open, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { MAX_REQUEST_BLOCKS } from "../../../shared/constants.js";
import { VerityError } from "../../../shared/errors.js";
import { encodeChunk, RESPONSE_CODES } from "../../../shared/wire/chunks.js";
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
  let file: FileHandle | undefined;
  let blocks = 0;
  let bytes = 0;
  try {
    for (const block of chain.blocks()) {
      const path = join(folder, "ranges", fileNameOf(block.slot));
      if (!file || path !== responseFiles.at(-1)) {
        await file?.close();
        file = await open(path, "wx");
        responseFiles.push(path);
      }
      const chunk = encodeChunk(RESPONSE_CODES.SUCCESS, block.ssz);
      await file.appendFile(chunk);
      blocks++;
      bytes += chunk.length;
      onBlock?.(block);
    }
  } finally {
    await file?.close();
  }
  return { genesisFile, responseFiles, blocks, bytes };
}
