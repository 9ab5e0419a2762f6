import { existsSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { formatGenesis } from "../../src/main/engine/genesis/genesis-file.js";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import { syncFile } from "../../src/shared/files/durable-writes.js";
import type { Context } from "./measure.js";
import { piecesOf, take } from "./workload.js";

export interface ChainFiles {
  readonly genesis: string;
  readonly files: readonly string[];
}

/** The first `blocks` of the full-size chain as response files. A file is written only once. */
export async function chainFiles(context: Context, blocks: number): Promise<ChainFiles> {
  const { fileBlocks } = context.sizes;
  const folder = join(context.inputs, `${fileBlocks}-blocks-a-file`);
  const genesis = join(folder, "config.yaml");
  const files = Array.from({ length: blocks / fileBlocks }, (_, at) =>
    join(folder, `${at * fileBlocks + 1}.ssz_snappy`),
  );
  if (files.every(existsSync)) return { genesis, files };

  const chain = generateChain({ slots: blocks });
  const rest = chain.blocks()[Symbol.iterator]();
  await mkdir(folder, { recursive: true });
  await writeFile(genesis, formatGenesis(chain.genesis));
  for (const file of files) {
    const next = [...take(rest, fileBlocks)];
    if (existsSync(file)) continue;
    await writeFile(`${file}.part`, piecesOf(next));
    // Or the first contestant would share the disk with these bytes.
    await syncFile(`${file}.part`);
    await rename(`${file}.part`, file);
  }
  return { genesis, files };
}
