import type { ComponentChildren, JSX } from "preact";
import { shortRoot } from "../shared/display/names.js";
import type { Overview } from "../shared/display/overview.js";

interface TableProps {
  readonly title: string;
  readonly whenEmpty: string;
  /** Each row's cells, by column name. */
  readonly rows: readonly { key: string; cells: Record<string, ComponentChildren> }[];
}

/** On a narrow screen each row becomes a list, whose labels come from `data-label`. */
function Table({ title, whenEmpty, rows }: TableProps): JSX.Element {
  const [first] = rows;
  return (
    <section aria-label={title} class="wide">
      <h2>{title}</h2>
      {first ? (
        <table class="records">
          <thead>
            <tr>
              {Object.keys(first.cells).map((name) => (
                <th key={name} scope="col">
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map(({ key, cells }) => (
              <tr key={key}>
                {Object.entries(cells).map(([name, cell]) => (
                  <td key={name} data-label={name}>
                    <span>{cell ?? "–"}</span>
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      ) : (
        <p class="legend">{whenEmpty}</p>
      )}
    </section>
  );
}

const PEER_ID_CHARACTERS = 12;

/** Peer ids all start alike, so it is their end that is shown. */
const PeerId = ({ id }: { id: string }): JSX.Element => (
  <code title={id}>
    {id.length > 3 * PEER_ID_CHARACTERS ? `…${id.slice(-PEER_ID_CHARACTERS)}` : id}
  </code>
);

export function Peers({ peers }: Pick<Overview, "peers">): JSX.Element {
  const rows = peers.map(
    ({ id, client, direction, listed, head, finalized, score, lastFault }) => ({
      key: id,
      cells: {
        Peer: <PeerId id={id} />,
        Client: client,
        Connection: `${direction ?? "none"}${listed ? ", bootnode" : ""}`,
        Head: head && `${head.slot} ${shortRoot(head.root)}`,
        Finalized: finalized?.slot,
        Score: score,
        "Last fault": lastFault,
      },
    }),
  );
  return <Table title="Peers" whenEmpty="There is no peer." rows={rows} />;
}

export function RejectedBlocks({ blocks }: { blocks: Overview["rejected"] }): JSX.Element {
  const rows = (blocks ?? []).map(
    ({ id, time, slot, root, proposer, peer, client, code, message }) => ({
      key: id,
      cells: {
        Time: new Date(time).toLocaleString(),
        Slot: slot,
        Block: (
          <a
            href={`lean/v0/rejected_blocks/${encodeURIComponent(id)}`}
            download={`${id}.ssz`}
            title={root ?? id}
          >
            {root ? shortRoot(root) : "its bytes"}
          </a>
        ),
        Proposer: proposer,
        Peer: peer && <PeerId id={peer} />,
        Client: client,
        Reason: `${code}: ${message}`,
      },
    }),
  );
  const whenEmpty = blocks
    ? "No rejected block is saved."
    : "They cannot be read; `verity-db rejected` says why.";
  return <Table title="Rejected blocks" whenEmpty={whenEmpty} rows={rows} />;
}

export function Modules({ modules }: Pick<Overview, "modules">): JSX.Element {
  const rows = modules.map(({ name, state, cursorSlot, lagSlots, hasError }) => ({
    key: name,
    cells: {
      Module: name,
      State: hasError ? `${state}, with an error in the node's log` : state,
      "At slot": cursorSlot,
      "Slots behind": lagSlots,
    },
  }));
  return <Table title="Modules" whenEmpty="No module is loaded." rows={rows} />;
}
