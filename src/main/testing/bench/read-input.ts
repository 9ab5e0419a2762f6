import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { MIB } from "../../../shared/constants.js";
import { ignoreCode, VerityError } from "../../../shared/errors.js";
import { SignedBlock } from "../../../shared/ssz/containers.js";
import { encodeChunk, RESPONSE_CODES } from "../../../shared/wire/chunks.js";
import { generateChain } from "../generate/generate-chain.js";
import { type BenchChain, bytesOf, saveChain } from "./bench-chain.js";
import { readChainFolder, unpackChain } from "./chain-folder.js";
import { formatFigure } from "./machine.js";
import { readVectorFixtures, type SmallChain } from "./vector-chains.js";

/** What a benchmark runs on. */
export interface BenchInput {
  readonly description: string;
  readonly chain: BenchChain;
  /** Whether the chain's proofs belong to its blocks, so that a verifier can pass them. */
  readonly hasOwnProofs: boolean;
  readonly vectorChains: readonly SmallChain[];
}

/** About 800 MB, which a fast disk takes in half a second. */
const GENERATED_BLOCKS = 4000;

/** No root covers a proof, so any will do for any block. */
export function withProof(ssz: Uint8Array, proof: Uint8Array): Uint8Array {
  return SignedBlock.serialize({ ...SignedBlock.deserialize(ssz), proof: { proof } });
}

/** Its proofs are the given ones in turn, or else random. */
function saveGenerated(
  proofs: readonly Uint8Array[],
  file: string,
  signal: AbortSignal,
): Promise<BenchChain> {
  const chain = generateChain({
    slots: GENERATED_BLOCKS,
    ...(proofs.length > 0 && { proofBytes: 0 }),
  });
  function* chunks(): Generator<Uint8Array> {
    for (const { slot, ssz } of chain.blocks()) {
      const proof = proofs[slot % proofs.length];
      yield encodeChunk(RESPONSE_CODES.SUCCESS, proof ? withProof(ssz, proof) : ssz);
    }
  }
  return saveChain({ genesis: chain.genesis }, chunks(), file, signal);
}

function sizeOf(chain: BenchChain): string {
  const blocks = chain.ends.length;
  return `${formatFigure(blocks)} blocks of ${formatFigure(bytesOf(chain, blocks) / blocks / 1000)} kB`;
}

async function fromFolder(
  folder: string,
  name: string,
  file: string,
  signal: AbortSignal,
): Promise<BenchInput> {
  const { start, chunks } = await readChainFolder(folder, name);
  const chain = await saveChain(start, chunks, file, signal);
  if (chain.ends.length === 0) throw new VerityError("NOT_FOUND", `${name} holds no blocks`);
  return { description: `${name}: ${sizeOf(chain)}`, chain, hasOwnProofs: true, vectorChains: [] };
}

/** The vectors' own chains are too short for most figures, so a generated one stands beside them. */
async function fromVectors(
  tarball: string,
  file: string,
  signal: AbortSignal,
): Promise<BenchInput> {
  const { chains, proofs } = await readVectorFixtures(tarball, signal);
  if (chains.length + proofs.length === 0) {
    const message = `${tarball} holds neither a chain with config.yaml and ranges/, nor leanSpec's vectors with blocks or proofs`;
    throw new VerityError("NOT_FOUND", message);
  }
  const chain = await saveGenerated(proofs, file, signal);
  const payloads =
    proofs.length > 0
      ? `its ${proofs.length} real proofs`
      : "random proofs, as it has no real ones";
  const description = `${tarball}: ${chains.length} chains from its vectors, and ${sizeOf(chain)} generated with ${payloads}`;
  return { description, chain, hasOwnProofs: false, vectorChains: chains };
}

/** Reads a chain's folder, a tarball of one or of leanSpec's vectors, or generates a chain. Its files go to `scratch`. */
export async function readInput(
  path: string | undefined,
  scratch: string,
  signal: AbortSignal,
): Promise<BenchInput> {
  const file = join(scratch, "blocks.ssz_snappy");
  if (path === undefined) {
    const chain = await saveGenerated([], file, signal);
    return {
      description: `${sizeOf(chain)}, generated`,
      chain,
      hasOwnProofs: false,
      vectorChains: [],
    };
  }
  const entry = await stat(path).catch(ignoreCode("ENOENT"));
  if (!entry) throw new VerityError("NOT_FOUND", `${path} does not exist`);
  const folder = entry.isDirectory()
    ? path
    : await unpackChain(path, join(scratch, "unpacked"), signal);
  return folder ? fromFolder(folder, path, file, signal) : fromVectors(path, file, signal);
}

/** The same for two inputs with the same blocks, wherever they lie and however they were packed. */
export async function digestOf({ chain, vectorChains }: BenchInput): Promise<string> {
  const hash = createHash("sha256");
  for await (const piece of createReadStream(chain.file, { highWaterMark: MIB }))
    hash.update(piece);
  for (const { response } of vectorChains) hash.update(response);
  return hash.digest("hex");
}
