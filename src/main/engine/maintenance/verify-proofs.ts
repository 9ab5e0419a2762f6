import { present } from "../../../shared/errors.js";
import { joinSignedBlock } from "../../../shared/ssz/block-bytes.js";
import { decodeBlock } from "../../../shared/tasks/slab-block-layout.js";
import { readBlockRows } from "../chain/reads/block-rows.js";
import { forEachProofPage, type SharedProof } from "../chain/reads/shared-proofs.js";
import { proofTask } from "../ingest/check-stage.js";
import { tables } from "../store/schema.js";
import { corruption, missingRow } from "../store/tables.js";
import type { VerifyContext } from "./stored-blocks.js";

async function runVerifier(
  { commit, pool, signal }: VerifyContext,
  page: readonly SharedProof[],
): Promise<void> {
  const rows = await readBlockRows(
    commit.reader,
    page.map(({ block }) => block),
  );
  const verdicts = await Promise.all(
    rows.map(({ header, body }, at) => {
      const ssz = joinSignedBlock(header, body, present(page[at], "a proof").aggregate);
      return pool.run("verifyBlock", proofTask(decodeBlock(ssz)), "background", signal);
    }),
  );
  const refused = rows.find((_, at) => !verdicts[at]);
  if (refused) throw corruption(tables.proofs, refused, "the proof does not verify");
}

/** Every proof has its block, and every block in a run of proofs has one. Returns how many. */
export async function verifyProofs(context: VerifyContext): Promise<number> {
  const { commit, blocks, pool, advance } = context;
  const seen = new Uint8Array(blocks.count);
  let count = 0;
  await forEachProofPage(context, commit.reader, async (page) => {
    for (const { block } of page) {
      const number = blocks.numberOf(block.root);
      if (number === undefined || blocks.at(number).slot !== block.slot)
        throw corruption(tables.proofs, block, "no such block is stored");
      seen[number] = 1;
    }
    if (pool.verifies) await runVerifier(context, page);
    count += page.length;
    advance(tables.proofs.name, page.length);
  });
  const lost = blocks.findUnseen(seen, (block) => commit.history.mustHaveProof(block));
  if (lost) throw missingRow(tables.proofs, lost);
  return count;
}
