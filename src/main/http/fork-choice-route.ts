import type { Database, WeightedBlock } from "../../index.js";
import { gather } from "./large-json.js";

function* jsonOf(blocks: readonly WeightedBlock[], rest: object): Generator<string> {
  yield '{"nodes":[';
  for (const [at, { root, slot, parentRoot, proposerIndex, weight }] of blocks.entries()) {
    const node = { root, slot, parent_root: parentRoot, proposer_index: proposerIndex, weight };
    yield `${at > 0 ? "," : ""}${JSON.stringify(node)}`;
  }
  yield `],${JSON.stringify(rest).slice(1)}`;
}

export async function forkChoiceJson(db: Database): Promise<Buffer[]> {
  const view = db.openView();
  const { head, justified, finalized, safeTarget } = view.status();
  const blocks = await view.getForkChoiceTree().finally(() => view.close());
  return gather(
    jsonOf(blocks, {
      head: head.root,
      justified,
      finalized,
      safe_target: safeTarget.root,
      validator_count: db.validatorCount,
    }),
  );
}
