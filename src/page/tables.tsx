import type { ComponentChildren, JSX } from "preact";
import { shortRoot } from "../shared/display/names.js";
import type { Overview } from "../shared/display/overview.js";

interface Row {
  readonly key: string;
  readonly class?: string | undefined;
  /** By column name. */
  readonly cells: Record<string, ComponentChildren>;
}

interface TableProps {
  readonly title: string;
  readonly whenEmpty: ComponentChildren;
  readonly note?: ComponentChildren;
  readonly rows: readonly Row[];
  /** Any further rows are folded. */
  readonly unfolded?: number;
}

const UNFOLDED_ROWS = 5;

/** On a narrow screen each row becomes a list, whose labels come from `data-label`. */
function Records({ rows }: Pick<TableProps, "rows">): JSX.Element {
  return (
    <table class="records">
      <thead>
        <tr>
          {Object.keys(rows[0]?.cells ?? {}).map((name) => (
            <th key={name} scope="col">
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={row.key} class={row.class}>
            {Object.entries(row.cells).map(([name, cell]) => (
              <td key={name} data-label={name}>
                <bdi dir="ltr">{cell ?? "–"}</bdi>
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Table({ title, whenEmpty, note, rows, unfolded = rows.length }: TableProps): JSX.Element {
  const folded = rows.slice(unfolded);
  return (
    <section id={title.toLowerCase().replace(" ", "-")} aria-label={title} class="wide">
      <h2>{title}</h2>
      {(rows.length === 0 || note) && <p class="note">{rows.length === 0 ? whenEmpty : note}</p>}
      {rows.length > 0 && <Records rows={rows.slice(0, unfolded)} />}
      {folded.length > 0 && (
        <details open={folded.some((row) => row.class === "chosen") || undefined}>
          <summary>{folded.length} more</summary>
          <Records rows={folded} />
        </details>
      )}
    </section>
  );
}

/** Messages mark code as a terminal would show it. */
const WithCode = ({ text }: { text: string }): JSX.Element => (
  <>{text.split("`").map((part, at) => (at % 2 === 0 ? part : <code key={part}>{part}</code>))}</>
);

export function Incidents({
  incidents,
  at,
}: Pick<Overview, "incidents"> & { at: string | null }): JSX.Element {
  // Reorgs are common, and must not push a stall or a leaked key out of sight.
  const reorgsLast = (incidents?.rows ?? []).toSorted(
    (a, b) => Number(a.kind === "reorg") - Number(b.kind === "reorg"),
  );
  const rows = reorgsLast.map((incident) => {
    const { kind, fromSlot, toSlot, time, summary } = incident;
    const slots = fromSlot === toSlot ? `slot ${fromSlot}` : `slots ${fromSlot}-${toSlot}`;
    return {
      // A stall keeps its row, and so the focus, while it grows.
      key: kind === "stall" ? `${fromSlot}` : summary,
      class: `${incident.at}` === at ? "chosen" : undefined,
      cells: {
        Incident: (
          <a href={`?at=${incident.at}`}>
            {kind}, {slots}
          </a>
        ),
        Began: new Date(time).toLocaleString(),
        "What happened": summary,
      },
    };
  });
  const command = <code>verity-db incidents</code>;
  const whenEmpty = incidents ? (
    "No stall, reorg or double signature is known."
  ) : (
    <>They cannot be read; {command} says why.</>
  );
  const note = (
    <>
      Newest first, with reorgs last. Choose one to see the votes and the tree of that time, at an
      address that you can send on.
      {Boolean(incidents?.omitted) && <> {command} lists the older ones too.</>}
    </>
  );
  return (
    <Table
      title="Incidents"
      whenEmpty={whenEmpty}
      note={note}
      rows={rows}
      unfolded={UNFOLDED_ROWS}
    />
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
    ({ id, address, client, direction, listed, head, finalized, score, lastFault }) => ({
      key: id,
      cells: {
        Peer: <PeerId id={id} />,
        Address: address && <code>{address.replace(/\/p2p\/.*/, "")}</code>,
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
        Time: time && new Date(time).toLocaleString(),
        Slot: slot,
        Block: (
          <a
            href={`lean/v0/rejected_blocks/${encodeURIComponent(id)}`}
            download={`${id}.ssz`}
            title={root ?? id}
          >
            Download {root ? shortRoot(root) : "its bytes"}
          </a>
        ),
        Proposer: proposer,
        Peer: peer && <PeerId id={peer} />,
        Client: client,
        Reason: `${code}: ${message}`,
      },
    }),
  );
  const whenEmpty = blocks ? (
    "No rejected block is saved."
  ) : (
    <>
      They cannot be read; <code>verity-db rejected</code> says why.
    </>
  );
  const note = (
    <>
      To see what is wrong with one, download it and run{" "}
      <code>verity-db transition --datadir DIR --block FILE</code>.
    </>
  );
  return (
    <Table
      title="Rejected blocks"
      whenEmpty={whenEmpty}
      note={note}
      rows={rows}
      unfolded={UNFOLDED_ROWS}
    />
  );
}

export function Modules({ modules }: Pick<Overview, "modules">): JSX.Element {
  const rows = modules.map(({ name, state, cursorSlot, lagSlots, error }) => ({
    key: name,
    class: error === null ? undefined : "bad",
    cells: {
      Module: name,
      State: state,
      "At slot": cursorSlot,
      "Slots behind": lagSlots,
      Error: error && <WithCode text={error} />,
    },
  }));
  return <Table title="Modules" whenEmpty="No module is loaded." rows={rows} />;
}
