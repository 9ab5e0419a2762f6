import { findInTurns } from "../../../shared/async/event-loop.js";
import type { BlockRef, Root } from "../../../shared/bytes.js";
import { present } from "../../../shared/errors.js";
import { joinSignedBlock } from "../../../shared/ssz/block-bytes.js";
import { decodeBlock } from "../../../shared/tasks/slab-block-layout.js";
import { readBlockRows } from "../chain/reads/block-rows.js";
import { proofTask } from "../ingest/check-stage.js";
import { tables } from "../store/schema.js";
import { corruption, missingRow } from "../store/tables.js";
import type { VerifyContext } from "./verify-blocks.js";

async function runVerifier(
  { reader, pool, signal }: VerifyContext,
  page: readonly [BlockRef, Buffer][],
): Promise<void> {
  const rows = await readBlockRows(
    reader,
    page.map(([block]) => block),
  );
  const verdicts = await Promise.all(
    rows.map(({ header, body }, at) => {
      const ssz = joinSignedBlock(header, body, present(page[at], "a proof")[1]);
      return pool.run("verifyBlock", proofTask(decodeBlock(ssz)), "background", signal);
    }),
  );
  const refused = rows.find((_, at) => !verdicts[at]);
  if (refused) throw corruption(tables.proofs, refused, "the proof does not verify");
}

/** Every proof has its block, and every block in a run of proofs has one. Returns how many. */
export async function verifyProofs(
  context: VerifyContext,
  blocks: ReadonlyMap<Root, BlockRef>,
): Promise<number> {
  const proved = new Set<Root>();
  for await (const page of context.reader.scan(tables.proofs)) {
    for (const [block] of page) {
      if (blocks.get(block.root)?.slot !== block.slot)
        throw corruption(tables.proofs, block, "no such block is stored");
      proved.add(block.root);
    }
    if (context.pool.verifies) await runVerifier(context, page);
    context.advance(tables.proofs.name, page.length);
  }
  const lost = await findInTurns(
    [...blocks.values()],
    ({ slot, root }) => context.history.hasProof(slot) && !proved.has(root),
  );
  if (lost) throw missingRow(tables.proofs, lost);
  return proved.size;
}
