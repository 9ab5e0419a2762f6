import type { Genesis } from "../../src/index.js";
import { genesisAnchor } from "../../src/main/engine/genesis/anchor.js";
import { asBuffer } from "../../src/shared/bytes.js";
import { MIB } from "../../src/shared/constants.js";
import { SignedBlock } from "../../src/shared/ssz/containers.js";
import { decodeResponse, encodeChunk, RESPONSE_CODES } from "../../src/shared/wire/chunks.js";
import { type GeneratedChain, type GenerateOptions, generateChain } from "../../src/testing.js";

/** A chain held in memory as wire bytes, so that no contestant waits for its input. */
export interface Workload {
  readonly genesis: Genesis;
  /** The SSZ of the genesis or checkpoint state that the blocks build on. */
  readonly anchorState: Uint8Array;
  /** The response, in pieces of whole chunks. */
  readonly pieces: readonly Buffer[];
  readonly blocks: number;
}

/** What a tarball has to offer: leanSpec's vectors, or one chain folder. */
export interface Fixtures {
  readonly summary: string;
  /** Real proofs, as payloads for generated blocks. */
  readonly proofs: readonly Uint8Array[];
  readonly vectorChains: readonly Workload[];
  readonly chainFolder: Workload | undefined;
}

interface Context {
  readonly fixtures: Fixtures | undefined;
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

export function* blocksOf({ pieces }: Pick<Workload, "pieces">): Generator<Buffer> {
  for (const piece of pieces) for (const { payload } of decodeResponse(piece)) yield payload;
}

/** No root covers a proof, so any will do for any block. */
export function withProof(ssz: Uint8Array, proof: Uint8Array): Buffer {
  return asBuffer(SignedBlock.serialize({ ...SignedBlock.deserialize(ssz), proof: { proof } }));
}

/** A generated chain with full-size proofs: the fixtures' real ones, if they have any. */
export function fullSizeChain({ fixtures }: Context, slots: number): GeneratedChain {
  const proofs = fixtures?.proofs ?? [];
  if (proofs.length === 0) return generateChain({ slots });
  const chain = generateChain({ slots, proofBytes: 0 });
  function* blocks(): ReturnType<GeneratedChain["blocks"]> {
    for (const block of chain.blocks()) {
      yield {
        ...block,
        ssz: withProof(block.ssz, proofs[block.slot % proofs.length] ?? block.ssz),
      };
    }
  }
  return { genesis: chain.genesis, blocks, response: () => piecesOf(blocks()) };
}

export function tinyChain(options: GenerateOptions): GeneratedChain {
  return generateChain({ ...options, proofBytes: TINY_PROOF_BYTES });
}

/** For a chain without missed slots, where `blocks` is also its last slot. */
export function workloadOf({ genesis, blocks: all }: GeneratedChain, blocks: number): Workload {
  return {
    genesis,
    anchorState: genesisAnchor(genesis).state,
    pieces: [...piecesOf(all())],
    blocks,
  };
}

const generated = new WeakMap<Context, Map<number, Workload>>();

/** The fixtures' own chain if they are a chain folder, and otherwise one generated once a run. */
export function mainWorkload(context: Context, blocks: number): Workload {
  if (context.fixtures?.chainFolder) return context.fixtures.chainFolder;
  const byLength = generated.get(context) ?? new Map<number, Workload>();
  const workload = byLength.get(blocks) ?? workloadOf(fullSizeChain(context, blocks), blocks);
  generated.set(context, byLength.set(blocks, workload));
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
