import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, posix } from "node:path";
import type { ReadEntry } from "tar";
import { abortError } from "../../../shared/async/promises.js";
import { MIB } from "../../../shared/constants.js";
import { messageOf, VerityError } from "../../../shared/errors.js";
import { listResponses } from "../../../shared/files/list-responses.js";
import { readResponseFile } from "../../../shared/wire/byte-source.js";
import { readGenesis } from "../../engine/genesis/genesis-file.js";
import { ResponseReader } from "../../engine/ingest/response-reader.js";
import { BufferPool } from "../../engine/pool/buffer-pool.js";
import { parseTarball } from "../conformance/tarball.js";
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

/** The folder of the chain that a tarball's file belongs to, and its path within that. */
function placeOf(path: string): { folder: string; within: string } | undefined {
  const { dir, base } = posix.parse(posix.normalize(path));
  if (base === CONFIG || base === CHECKPOINT_STATE) return { folder: dir || ".", within: base };
  // A backslash would lead out of the folder on Windows.
  if (posix.basename(dir) !== RANGES || /^\.|\\/.test(base)) return undefined;
  return { folder: posix.dirname(dir), within: join(RANGES, base) };
}

/** Unpacks the chain of a tarball under `into`, and returns its folder. Nothing if the tarball has no chain. */
export async function unpackChain(
  tarball: string,
  into: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  /** The tarball's folders get numbers here, so that none of its paths can lead outside. */
  const targets = new Map<string, string>();
  const chains = new Set<string>();
  /** Without bytes, the start of a file. A later entry of the same name replaces an earlier one. */
  const pieces: { readonly path: string; readonly bytes?: Buffer }[] = [];
  let sizeBytes = 0;
  const onFile = (entry: ReadEntry): unknown => {
    const place = placeOf(entry.path);
    if (!place) return entry.resume();
    const target = targets.get(place.folder) ?? join(into, String(targets.size));
    targets.set(place.folder, target);
    if (place.within.startsWith(RANGES)) chains.add(place.folder);
    sizeBytes += entry.size;
    const path = join(target, place.within);
    pieces.push({ path });
    return entry.on("data", (bytes) => pieces.push({ path, bytes }));
  };
  for await (const _ of parseTarball(tarball, onFile)) {
    if (signal.aborted) throw abortError(signal);
    if (sizeBytes > MAX_UNPACKED_BYTES) {
      const message = `the chain in ${tarball} is over the limit of ${MAX_UNPACKED_BYTES} bytes; unpack it, and name its folder`;
      throw new VerityError("LIMIT_EXCEEDED", message);
    }
    const [folder, another] = chains;
    if (another !== undefined)
      throw new VerityError(
        "INVALID_ARGUMENT",
        `${tarball} holds several chains, ${folder} and ${another} among them; give one`,
      );
    for (const { path, bytes } of pieces.splice(0)) {
      if (!bytes) mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, bytes ?? "", { flag: bytes ? "a" : "w" });
    }
  }
  const [folder] = chains;
  return folder && targets.get(folder);
}
