import { posix } from "node:path";
import { genesisAnchor } from "../../src/main/engine/genesis/anchor.js";
import { parseGenesis } from "../../src/main/engine/genesis/genesis-file.js";
import { chainOf } from "../../src/main/testing/conformance/chain-from-vector.js";
import {
  formatOf,
  isVectorFile,
  parseVectorFile,
} from "../../src/main/testing/conformance/run-vectors.js";
import { MAX_ENTRY_BYTES, readTarball } from "../../src/main/testing/conformance/tarball.js";
import { asBuffer } from "../../src/shared/bytes.js";
import { MAX_PROOF_BYTES, MIB } from "../../src/shared/constants.js";
import { isRejection } from "../../src/shared/errors.js";
import { RowMaker } from "../reference/rows.js";
import { blocksOf, type Fixtures, piecesOf, type Workload } from "./workload.js";

/** Placeholder proofs are a few dozen bytes; real ones, over a hundred thousand. */
const MIN_REAL_PROOF_BYTES = 16_384;
const MAX_PROOFS = 256;
const MAX_CHAIN_FOLDER_BYTES = 2048 * MIB;
const CHAIN_FORMATS = ["fork_choice_test", "state_transition_test"];

const isConfig = (path: string): boolean => posix.basename(path) === "config.yaml";
const isResponse = (path: string): boolean => /(^|\/)ranges\/[^./][^/]*$/.test(path);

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

/** Some vectors try the transition alone, with blocks that no node would import. */
function importableChain(vector: unknown): Workload | undefined {
  const chain = CHAIN_FORMATS.includes(formatOf(vector)) ? chainOf(vector) : undefined;
  if (!chain?.blocks.length) return undefined;
  try {
    const maker = new RowMaker(chain.checkpoint.state);
    for (const ssz of chain.blocks) maker.addBlock(asBuffer(ssz));
  } catch (error) {
    if (isRejection(error)) return undefined;
    throw error;
  }
  const pieces = [...piecesOf(chain.blocks.map((ssz) => ({ ssz })))];
  return {
    genesis: chain.genesis,
    anchorState: chain.checkpoint.state,
    pieces,
    blocks: chain.blocks.length,
  };
}

function chainFolderOf(files: ReadonlyMap<string, Buffer>): Workload | undefined {
  const responses = [...files]
    .filter(([path]) => isResponse(path))
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const [folder, another] = new Set(responses.map(([path]) => posix.dirname(posix.dirname(path))));
  if (folder === undefined) return undefined;
  if (another !== undefined)
    throw new Error(`the tarball holds several chains, ${folder} and ${another} among them`);
  const config = files.get(posix.join(folder, "config.yaml"));
  if (!config) throw new Error(`the tarball has ranges/ but no config.yaml in ${folder}`);
  const genesis = parseGenesis(new TextDecoder().decode(config));
  const pieces = responses.map(([, bytes]) => bytes);
  return {
    genesis,
    anchorState: genesisAnchor(genesis).state,
    pieces,
    blocks: [...blocksOf({ pieces })].length,
  };
}

export async function readFixtures(tarball: string): Promise<Fixtures> {
  const proofs: Uint8Array[] = [];
  const vectorChains: Workload[] = [];
  const files = new Map<string, Buffer>();
  let heldBytes = 0;
  for await (const { path, bytes } of readTarball(tarball, (name) =>
    [isVectorFile, isConfig, isResponse].some((is) => is(name)),
  )) {
    if (isVectorFile(path)) {
      for (const [, vector] of bytes ? parseVectorFile(bytes) : []) {
        for (const proof of realProofs(vector)) if (proofs.length < MAX_PROOFS) proofs.push(proof);
        const chain = importableChain(vector);
        if (chain) vectorChains.push(chain);
      }
      continue;
    }
    if (!bytes) throw new Error(`${path} is over the limit of ${MAX_ENTRY_BYTES} bytes`);
    heldBytes += bytes.length;
    if (heldBytes > MAX_CHAIN_FOLDER_BYTES)
      throw new Error(`the chain is over the limit of ${MAX_CHAIN_FOLDER_BYTES} bytes`);
    files.set(posix.normalize(path), bytes);
  }

  const chainFolder = chainFolderOf(files);
  if (!chainFolder && vectorChains.length + proofs.length === 0) {
    throw new Error(
      `${tarball} holds neither leanSpec's vectors nor a folder with config.yaml and ranges/`,
    );
  }
  const payloads =
    proofs.length > 0
      ? `${proofs.length} real proofs as payloads`
      : "no real proofs, so payloads are random";
  const contents = chainFolder
    ? `a chain of ${chainFolder.blocks} blocks`
    : `${vectorChains.length} chains, ${payloads}`;
  return { summary: `${tarball}: ${contents}`, proofs, vectorChains, chainFolder };
}
