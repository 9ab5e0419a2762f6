import { ZodError } from "zod";
import { abortError } from "../../../shared/async/promises.js";
import { MAX_PROOF_BYTES } from "../../../shared/constants.js";
import { decodeError, messageOf, VerityError } from "../../../shared/errors.js";
import { encodeChunk, RESPONSE_CODES } from "../../../shared/wire/chunks.js";
import { openDatabase } from "../../database/open-database.js";
import { chainOf } from "../conformance/chain-from-vector.js";
import { isVectorFile, parseVectorFile } from "../conformance/run-vectors.js";
import { readTarball, type TarballEntry } from "../conformance/tarball.js";
import { type ChainStart, importAll } from "./bench-chain.js";
import { timed } from "./race.js";

/** A chain from one of leanSpec's vectors. Each has only a few blocks, and no proofs. */
export interface SmallChain {
  readonly start: ChainStart;
  readonly response: Buffer;
  readonly blocks: number;
}

/** What leanSpec's vectors offer a benchmark. */
export interface VectorFixtures {
  readonly chains: readonly SmallChain[];
  /** Real proofs, as payloads for generated blocks. */
  readonly proofs: readonly Uint8Array[];
}

/** Placeholder proofs are a few dozen bytes; real ones, over a hundred thousand. */
const MIN_REAL_PROOF_BYTES = 16_384;
const MAX_PROOFS = 256;
const MAX_CHAINS = 1024;

function* realProofs(value: unknown, name = ""): Generator<Uint8Array> {
  if (typeof value !== "object" || value === null) return;
  for (const [key, field] of Object.entries(value)) {
    if (name === "proof" && typeof field === "string") {
      const proof = Buffer.from(field.replace(/^0x/, ""), "hex");
      if (proof.length >= MIN_REAL_PROOF_BYTES && proof.length <= MAX_PROOF_BYTES) yield proof;
    }
    yield* realProofs(field, key);
  }
}

/** The time that a chain takes to import, in memory and on one thread, since it is too short for more. */
export async function importSmallChain({ start, response }: SmallChain): Promise<number> {
  const db = await openDatabase({ ...start, inMemory: true, verifier: "none", workers: 0 });
  return timed(() => importAll(db, [response])).finally(() => db.close());
}

/** Most formats have no chain, and some vectors try the transition alone, with blocks that no node would import. */
async function importableChain(vector: unknown): Promise<SmallChain | undefined> {
  try {
    const found = chainOf(vector);
    if (!found?.blocks.length) return undefined;
    const chain = {
      start: { genesis: found.genesis, checkpoint: { state: found.checkpoint.state } },
      response: Buffer.concat(found.blocks.map((ssz) => encodeChunk(RESPONSE_CODES.SUCCESS, ssz))),
      blocks: found.blocks.length,
    };
    await importSmallChain(chain);
    return chain;
  } catch (error) {
    if (error instanceof VerityError || error instanceof ZodError) return undefined;
    throw error;
  }
}

function vectorsIn({ path, bytes }: TarballEntry): unknown[] {
  try {
    return bytes ? parseVectorFile(bytes).map(([, vector]) => vector) : [];
  } catch (error) {
    throw decodeError(`${path} is no file of vectors: ${messageOf(error)}`);
  }
}

export async function readVectorFixtures(
  tarball: string,
  signal: AbortSignal,
): Promise<VectorFixtures> {
  const chains: SmallChain[] = [];
  const proofs: Uint8Array[] = [];
  for await (const entry of readTarball(tarball, isVectorFile)) {
    if (signal.aborted) throw abortError(signal);
    for (const vector of vectorsIn(entry)) {
      for (const proof of realProofs(vector)) if (proofs.length < MAX_PROOFS) proofs.push(proof);
      const chain = chains.length < MAX_CHAINS && (await importableChain(vector));
      if (chain) chains.push(chain);
    }
  }
  // A tarball's entries may come in any order.
  chains.sort((a, b) => Buffer.compare(a.response, b.response));
  return { chains, proofs: proofs.sort(Buffer.compare) };
}
