import type { Genesis } from "../../src/index.js";
import { MIB } from "../../src/shared/constants.js";
import { encodeChunk, RESPONSE_CODES } from "../../src/shared/wire/chunks.js";
import { type GeneratedChain, type GenerateOptions, generateChain } from "../../src/testing.js";

/** A chain held in memory as wire bytes, so that no contestant waits for its input. */
export interface Workload {
  readonly genesis: Genesis;
  /** The response, in pieces of whole chunks. */
  readonly pieces: readonly Buffer[];
  readonly blocks: number;
}

export const TINY_PROOF_BYTES = 32;

export function* piecesOf(blocks: Iterable<{ readonly ssz: Uint8Array }>): Generator<Buffer> {
  let chunks: Buffer[] = [];
  let bytes = 0;
  for (const { ssz } of blocks) {
    chunks.push(encodeChunk(RESPONSE_CODES.SUCCESS, ssz));
    bytes += ssz.length;
    if (bytes < MIB) continue;
    yield Buffer.concat(chunks);
    chunks = [];
    bytes = 0;
  }
  if (chunks.length > 0) yield Buffer.concat(chunks);
}

export function tinyChain(options: GenerateOptions): GeneratedChain {
  return generateChain({ ...options, proofBytes: TINY_PROOF_BYTES });
}

const generated = new Map<number, Workload>();

/** A chain of so many full-size blocks, generated once a run. */
export function fullSizeWorkload(blocks: number): Workload {
  const known = generated.get(blocks);
  if (known) return known;
  const chain = generateChain({ slots: blocks });
  const workload = { genesis: chain.genesis, pieces: [...piecesOf(chain.blocks())], blocks };
  generated.set(blocks, workload);
  return workload;
}

/** The next `count` items of an iterator, which stays open. */
export function* take<T>(items: Iterator<T>, count: number): Generator<T> {
  for (let taken = 0; taken < count; taken++) {
    const next = items.next();
    if (next.done) return;
    yield next.value;
  }
}
