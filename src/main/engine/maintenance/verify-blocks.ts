import { type Root, readRoot, readUint64, ZERO_ROOT } from "../../../shared/bytes.js";
import { HEADER, HEADER_BYTES } from "../../../shared/ssz/block-bytes.js";
import { checkBodies, checkHeaders } from "../chain/reads/block-rows.js";
import type { BlockNode } from "../fork-choice/block-tree.js";
import { type Table, tables } from "../store/schema.js";
import { corruption, missingRow } from "../store/tables.js";
import { orphanRow, type VerifyContext } from "./stored-blocks.js";

// Each table is scanned once. The headers come first and are kept, and the other rows are held against them.

/** The header of each block by its number, in one buffer. */
export class StoredHeaders {
  readonly #bytes: Buffer;

  constructor(count: number) {
    this.#bytes = Buffer.alloc(count * HEADER_BYTES);
  }

  at(number: number): Buffer {
    return this.#bytes.subarray(number * HEADER_BYTES, (number + 1) * HEADER_BYTES);
  }

  set(number: number, header: Buffer): void {
    this.#bytes.set(header, number * HEADER_BYTES);
  }
}

interface BlockRow {
  readonly number: number;
  readonly root: Root;
  readonly value: Buffer;
}

/** Passes the pages of a table that is keyed by root to `check`, and returns which blocks had a row. */
async function scanByRoot(
  { commit, blocks, advance }: VerifyContext,
  table: Table<Root, Buffer>,
  check: (page: readonly BlockRow[]) => void,
): Promise<Uint8Array> {
  const seen = new Uint8Array(blocks.count);
  for await (const page of commit.reader.scan(table)) {
    const rows = page.map(([root, value]): BlockRow => {
      const number = blocks.numberOf(root);
      if (number === undefined) throw orphanRow(table, root);
      seen[number] = 1;
      return { number, root, value };
    });
    check(rows);
    advance(table.name, page.length);
  }
  return seen;
}

/** A block's row in `fork_choice_blocks` must say what its header says. */
function checkLink(node: BlockNode, header: Buffer, firstParent: Root): void {
  const slot = readUint64(header, HEADER.slot);
  const parentRoot = readRoot(header, HEADER.parentRoot);
  // An anchor's row may leave its parent out.
  const stated = node.parent?.root ?? (firstParent === ZERO_ROOT ? parentRoot : firstParent);
  if (slot !== node.slot || parentRoot !== stated)
    throw corruption(tables.parents, node, `its header has slot ${slot}, parent ${parentRoot}`);
}

/** Every block has a header that hashes to its root. */
export async function verifyHeaders(context: VerifyContext): Promise<StoredHeaders> {
  const { commit, blocks } = context;
  const firstParent = await commit.reader.require(tables.parents, blocks.at(0));
  const headers = new StoredHeaders(blocks.count);
  const seen = await scanByRoot(context, tables.headers, (page) => {
    checkHeaders(
      page.map(({ root }) => root),
      page.map(({ value }) => value),
    );
    for (const { number, value } of page) {
      const node = blocks.nodes[number];
      if (node) checkLink(node, value, number === 0 ? firstParent : ZERO_ROOT);
      headers.set(number, value);
    }
  });
  const lost = blocks.findUnseen(seen, () => true);
  if (lost) throw missingRow(tables.headers, lost.root);
  return headers;
}

/** Every body hashes to what its header says, and only an anchor may lack one. Returns how many there are. */
export async function verifyBodies(
  context: VerifyContext,
  headers: StoredHeaders,
): Promise<number> {
  const { commit, blocks } = context;
  const seen = await scanByRoot(context, tables.bodies, (page) =>
    checkBodies(
      page.map(({ number, root, value }) => ({ root, header: headers.at(number), body: value })),
    ),
  );
  const lost = blocks.findUnseen(seen, (block) => commit.history.mustHaveBody(block));
  if (lost) throw missingRow(tables.bodies, lost.root);
  return blocks.count - blocks.trees.filter(({ first }) => !seen[first]).length;
}

/** The state root of every block in a tree leads back to that block, and no other row is there. */
export async function verifyStateRoots(
  { commit, blocks, advance }: VerifyContext,
  headers: StoredHeaders,
): Promise<void> {
  const stateRootOf = (number: number): Root => readRoot(headers.at(number), HEADER.stateRoot);
  const seen = new Uint8Array(blocks.nodes.length);
  for await (const page of commit.reader.scan(tables.stateRoots)) {
    for (const [stateRoot, root] of page) {
      const number = blocks.numberOf(root) ?? seen.length;
      if (number >= seen.length || stateRootOf(number) !== stateRoot)
        throw corruption(tables.stateRoots, stateRoot, `it is not the state of block ${root}`);
      seen[number] = 1;
    }
    advance(tables.stateRoots.name, page.length);
  }
  const lost = seen.indexOf(0);
  if (lost >= 0) throw missingRow(tables.stateRoots, stateRootOf(lost));
}
