import {
  type BlockRef,
  ROOT_BYTES,
  type Root,
  readRoot,
  rootsOf,
  sameRoot,
} from "../../../../shared/bytes.js";
import { present } from "../../../../shared/errors.js";
import { merkle } from "../../../../shared/merkle/batch-hasher.js";
import { bodyNode, headerNode } from "../../../../shared/merkle/roots.js";
import { HEADER, readAttestations } from "../../../../shared/ssz/block-bytes.js";
import { tables } from "../../store/schema.js";
import { corruption, missingRow, type TableReader } from "../../store/tables.js";
import type { HistoryRuns } from "../history/history-runs.js";

export interface BlockRows extends BlockRef {
  readonly header: Buffer;
  readonly body: Buffer;
}

export function checkHeaders(roots: readonly Root[], headers: readonly Buffer[]): void {
  const computed = merkle.roots((batch) => headers.map((header) => headerNode(batch, header)));
  roots.forEach((root, at) => {
    if (readRoot(computed, at * ROOT_BYTES) === root) return;
    throw corruption(tables.headers, root, "the header does not hash to its key");
  });
}

export function checkBodies(blocks: readonly Omit<BlockRows, "slot">[]): void {
  const computed = merkle.roots((batch) =>
    blocks.map(({ body }) => bodyNode(batch, readAttestations(body))),
  );
  blocks.forEach(({ root, header }, at) => {
    if (sameRoot(computed, at * ROOT_BYTES, header, HEADER.bodyRoot)) return;
    throw corruption(tables.bodies, root, "the body does not hash to its header's body root");
  });
}

/** The headers of blocks that must be stored, checked against their roots. */
async function readHeaders(reader: TableReader, roots: readonly Root[]): Promise<Buffer[]> {
  const headers = await reader.requireMany(tables.headers, roots);
  checkHeaders(roots, headers);
  return headers;
}

export async function readHeaderRow(reader: TableReader, root: Root): Promise<Buffer> {
  return present((await readHeaders(reader, [root]))[0], "the header");
}

/** The headers and bodies of blocks that must have both, checked against their roots. */
export async function readBlockRows(
  reader: TableReader,
  blocks: readonly BlockRef[],
): Promise<BlockRows[]> {
  const roots = rootsOf(blocks);
  const [headers, bodies] = await Promise.all([
    readHeaders(reader, roots),
    reader.requireMany(tables.bodies, roots),
  ]);
  const rows = blocks.map(({ slot, root }, at) => ({
    slot,
    root,
    header: present(headers[at], "a header"),
    body: present(bodies[at], "a body"),
  }));
  checkBodies(rows);
  return rows;
}

/** The proofs of these blocks, of those that have one. */
export async function readProofs(
  reader: TableReader,
  blocks: readonly BlockRef[],
  history: HistoryRuns,
): Promise<(Buffer | undefined)[]> {
  const proofs = await reader.getMany(tables.proofs, blocks);
  const lost = blocks.find((block, at) => !proofs[at] && history.mustHaveProof(block));
  if (lost) throw missingRow(tables.proofs, lost);
  return proofs;
}
