import { existsSync, type Stats } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, join, posix } from "node:path";
import { extract, type ReadEntry } from "tar";
import { abortError } from "../../../shared/async/promises.js";
import { MIB } from "../../../shared/constants.js";
import { decodeError, messageOf, VerityError } from "../../../shared/errors.js";
import { listResponses } from "../../../shared/files/list-responses.js";
import { readResponseFile } from "../../../shared/wire/byte-source.js";
import { readGenesis } from "../../engine/genesis/genesis-file.js";
import { ResponseReader } from "../../engine/ingest/response-reader.js";
import { BufferPool } from "../../engine/pool/buffer-pool.js";
import type { ChainStart } from "./bench-chain.js";

const CONFIG = "config.yaml";
const RANGES = "ranges";
/** What `export --fixture` writes for blocks that do not start from genesis. */
const CHECKPOINT_STATE = "checkpoint-state.ssz";
/** About four days of real blocks. */
const MAX_UNPACKED_BYTES = 16 * 1024 * MIB;

/** The chunks of these responses as they lie there, compressed or not. */
async function* chunksIn(paths: readonly string[]): AsyncGenerator<Uint8Array> {
  const buffers = new BufferPool();
  for (const path of paths) {
    const reader = new ResponseReader(readResponseFile(path), {
      bufferBytes: 4 * MIB,
      take: (minBytes) => buffers.take(minBytes),
      cutShortCode: "DECODE_ERROR",
    });
    try {
      for (let chunks = await reader.read(); chunks.length > 0; chunks = await reader.read())
        for (const { buffer, start, end } of chunks) yield buffer.bytes.subarray(start, end);
    } catch (error) {
      const message = `${posix.join(RANGES, basename(path))} is no response: ${messageOf(error)}`;
      throw new VerityError("DECODE_ERROR", message);
    } finally {
      reader.close();
    }
  }
}

/** Reads a folder as `generate` and `export --fixture` write it. `name` stands for it in messages. */
export async function readChainFolder(
  folder: string,
  name: string,
): Promise<{ start: ChainStart; chunks: AsyncIterable<Uint8Array> }> {
  const lacking = [CONFIG, RANGES].find((entry) => !existsSync(join(folder, entry)));
  if (lacking)
    throw new VerityError(
      "NOT_FOUND",
      `${name} has no ${lacking}; a chain has ${CONFIG} and ${RANGES}/`,
    );
  const genesis = await readGenesis(join(folder, CONFIG));
  const state = join(folder, CHECKPOINT_STATE);
  const start = { genesis, ...(existsSync(state) && { checkpoint: { state } }) };
  return { start, chunks: chunksIn(listResponses([join(folder, RANGES)]).map(({ path }) => path)) };
}

function isChainFile(path: string): boolean {
  const name = posix.basename(path);
  return (
    name === CONFIG || name === CHECKPOINT_STATE || posix.basename(posix.dirname(path)) === RANGES
  );
}

/** Unpacks the chain of a tarball under `into`, and returns its folder. Nothing if the tarball has no chain. */
export async function unpackChain(
  tarball: string,
  into: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const folders = new Set<string>();
  let sizeBytes = 0;
  const filter = (path: string, entry: Stats | ReadEntry): boolean => {
    if (!("type" in entry) || entry.type !== "File" || !isChainFile(path) || signal.aborted)
      return false;
    if (posix.basename(posix.dirname(path)) === RANGES && !posix.basename(path).startsWith("."))
      folders.add(posix.join(path, "../.."));
    sizeBytes += entry.size;
    return sizeBytes <= MAX_UNPACKED_BYTES;
  };
  await mkdir(into);
  // Zeros compress beyond the default ratio; the limit on bytes protects the disk.
  const options = {
    file: tarball,
    cwd: into,
    filter,
    strict: true,
    preserveOwner: false,
    maxDecompressionRatio: Number.POSITIVE_INFINITY,
  };
  await extract(options).catch((error: unknown) => {
    throw error instanceof Error && "syscall" in error
      ? error
      : decodeError(`${tarball} is not a whole tarball: ${messageOf(error)}`);
  });
  if (signal.aborted) throw abortError(signal);
  if (sizeBytes > MAX_UNPACKED_BYTES)
    throw new VerityError(
      "LIMIT_EXCEEDED",
      `the chain in ${tarball} is over the limit of ${MAX_UNPACKED_BYTES} bytes; unpack it, and name its folder`,
    );
  const [folder, another] = folders;
  if (another === undefined) return folder && join(into, folder);
  throw new VerityError(
    "INVALID_ARGUMENT",
    `${tarball} holds several chains, ${folder} and ${another} among them; give one`,
  );
}
