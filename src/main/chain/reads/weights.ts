import { type BlockRef, type Root, readRoot } from "../../../shared/bytes.js";
import { present } from "../../../shared/errors.js";
import { pagesOf } from "../../../shared/pages.js";
import { ATTESTATION_DATA, readHeader } from "../../../shared/ssz/block-bytes.js";
import { tables } from "../../store/schema.js";
import { readHeaders } from "./block-rows.js";
import type { Moment } from "./moment.js";

/** A block of the fork-choice tree. */
export interface WeightedBlock extends BlockRef {
  /** The root of the block before it. */
  readonly parentRoot: Root;
  /** The validator that proposed it. */
  readonly proposerIndex: number;
  /** The known votes for this block or a descendant; 0 at the finalized slot and below. */
  readonly weight: number;
}

const HEADERS_PER_READ = 1024;

/** The blocks from `fromSlot` up, on every branch, ascending by slot. */
export async function weighTree(moment: Moment, fromSlot: number): Promise<WeightedBlock[]> {
  const nodes = moment.nodes().filter(({ slot }) => slot >= fromSlot);
  nodes.sort((a, b) => a.slot - b.slot || (a.root < b.root ? -1 : 1));
  const weights = new Map<Root, number>();
  const add = (root: Root, weight: number): unknown =>
    weights.set(root, (weights.get(root) ?? 0) + weight);
  for (const [, data] of await moment.reader.all(tables.knownVotes))
    add(readRoot(data, ATTESTATION_DATA.head), 1);
  for (const { root, parent } of nodes.toReversed())
    if (parent) add(parent.root, weights.get(root) ?? 0);

  const blocks: WeightedBlock[] = [];
  for (const page of pagesOf(nodes, HEADERS_PER_READ)) {
    const headers = await readHeaders(
      moment.reader,
      page.map(({ root }) => root),
    );
    page.forEach(({ slot, root }, at) => {
      const { parentRoot, proposerIndex } = readHeader(present(headers[at], "a header"));
      const weight = slot > moment.status.finalized.slot ? (weights.get(root) ?? 0) : 0;
      blocks.push({ slot, root, parentRoot, proposerIndex, weight });
    });
  }
  return blocks;
}
