import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { shortRoot } from "../shared/display/names.js";
import type { TreeBlock } from "../shared/display/overview.js";
import { runsOf } from "../shared/lists.js";
import type { PlainVote } from "../shared/ssz/attestation-data.js";
import type { RequestError } from "./follow-node.js";
import { getJson } from "./follow-node.js";

const MAX_UNFOLDED_RUNS = 12;

function Voters({ voters }: Pick<PlainVote, "voters">): JSX.Element {
  const runs = runsOf(voters);
  const list = `${voters.length === 1 ? "validator" : "validators"} ${runs.join(", ")}`;
  if (runs.length <= MAX_UNFOLDED_RUNS)
    return (
      <>
        {list} ({voters.length} in all)
      </>
    );
  return (
    <details>
      <summary>{voters.length} in all</summary>
      {list}
    </details>
  );
}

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
        <Voters voters={voters} />
      </dd>
    </dl>
  );
}

/** The block that the user has opened. It has neither votes nor an error while it loads. */
export interface Choice {
  readonly block: TreeBlock;
  readonly votes?: readonly PlainVote[];
  readonly error?: RequestError;
}

/** Gives the choice, the function for a click on a block, and the one that closes it. */
export function useChoice(): [Choice | undefined, (block: TreeBlock) => void, () => void] {
  const [choice, setChoice] = useState<Choice>();
  const close = (): void => setChoice(undefined);
  function choose(block: TreeBlock): void {
    if (choice?.block.root === block.root && !choice.error?.canRetry) {
      close();
      return;
    }
    const loading = { block };
    const settle = (result: Omit<Choice, "block">): void =>
      setChoice((current) => (current === loading ? { block, ...result } : current));
    setChoice(loading);
    getJson<{ votes: PlainVote[] }>(`lean/v0/blocks/${block.root}/votes`).then(settle, (error) =>
      settle({ error }),
    );
  }
  return [choice, choose, close];
}

function noticeOf({ votes, error }: Choice): string | undefined {
  if (error) return error.message + (error.canRetry ? " Choose the block again to retry." : "");
  if (!votes) return "Loading…";
  return votes.length === 0 ? "This block has no votes." : undefined;
}

export function BlockVotes({ choice }: { choice: Choice }): JSX.Element {
  const notice = noticeOf(choice);
  return (
    <div class="votes">
      <code>{choice.block.root}</code>
      {notice && <p>{notice}</p>}
      {choice.votes?.map((vote) => (
        <Vote key={JSON.stringify(vote)} {...vote} />
      ))}
    </div>
  );
}
