import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { shortRoot } from "../shared/display/names.js";
import { runsOf } from "../shared/lists.js";
import type { PlainVote } from "../shared/ssz/attestation-data.js";
import { getJson } from "./follow-node.js";

function Vote({ slot, source, target, head, voters }: PlainVote): JSX.Element {
  return (
    <dl>
      <dt>Vote</dt>
      <dd>slot {slot}</dd>
      {Object.entries({ Source: source, Target: target, Head: head }).map(([name, block]) => (
        <>
          <dt>{name}</dt>
          <dd>
            slot {block.slot} <code title={block.root}>{shortRoot(block.root)}</code>
          </dd>
        </>
      ))}
      <dt>Voters</dt>
      <dd>
        {runsOf(voters).join(", ")} ({voters.length} in all)
      </dd>
    </dl>
  );
}

export function BlockVotes({ root }: { root: string }): JSX.Element {
  const [votes, setVotes] = useState<readonly PlainVote[]>([]);
  const [notice, setNotice] = useState("Loading…");
  useEffect(() => {
    getJson<{ votes: PlainVote[] }>(`lean/v0/blocks/${root}/votes`).then(
      (answer) => {
        setVotes(answer.votes);
        setNotice(answer.votes.length > 0 ? "" : "This block has no votes.");
      },
      (error: Error) => setNotice(`${error.message} Choose the block again to retry.`),
    );
  }, [root]);
  return (
    <div class="votes">
      <code>{root}</code>
      {notice && <p>{notice}</p>}
      {votes.map((vote) => (
        <Vote key={JSON.stringify(vote)} {...vote} />
      ))}
    </div>
  );
}
