import { stringify } from "csv-stringify/sync";
import { parseTree } from "jsonc-parser";
import type { ModuleEntry, ModuleView } from "../../../index.js";
import { present, VerityError } from "../../../shared/errors.js";
import {
  compactJson,
  type ShownValue,
  showJsonText,
  showValue,
  type ValueFormat,
} from "../../../shared/modules/store/display-value.js";
import { integerCell, JsonText, jsonCell, taggedCell, textCell } from "../spreadsheet-cells.js";

type Row = ShownValue & { readonly key: string };
type Fields = Readonly<Record<string, unknown>>;

export const DUMP_FORMATS = ["jsonl", "csv"] as const;

export interface DumpFlags {
  readonly format: (typeof DUMP_FORMATS)[number];
  readonly as: ValueFormat;
}

/** Rows with more names than this are maps, and make no table. */
const MAX_FIELDS = 1000;
/** Without it, Excel does not take a file for UTF-8. */
const BYTE_ORDER_MARK = "\ufeff";

function rowOf({ key, value }: ModuleEntry, as: ValueFormat): Row {
  if (as !== "json") return { key, ...showValue(key, value, as) };
  return { key, type: as, value: exactValueOf(showJsonText(key, value)) };
}

function lineOf(row: Row): string {
  if (!(row.value instanceof JsonText)) return `${JSON.stringify(row)}\n`;
  return `{"key":${JSON.stringify(row.key)},"type":"json","value":${row.value.text}}\n`;
}

/** The entries under a prefix, a page at a time, so that memory does not grow with the store. */
async function* pagesOfRows(
  view: ModuleView,
  prefix: string,
  as: ValueFormat,
): AsyncGenerator<Row[]> {
  let after: string | undefined;
  do {
    const { entries, next } = await view.listEntries(prefix, { after });
    yield entries.map((entry) => rowOf(entry, as));
    after = next;
  } while (after !== undefined);
}

/** Plain where JavaScript would write the same text again, and otherwise that text. */
function exactValueOf(text: string): unknown {
  const value: unknown = JSON.parse(text);
  return typeof value === "string" || JSON.stringify(value) === text ? value : new JsonText(text);
}

/** Nothing if a name comes twice, since a column would show only one of its values. */
function fieldsIn({ text }: JsonText): Fields | undefined {
  const tree = parseTree(text);
  if (tree?.type !== "object") return undefined;
  const entries = (tree.children ?? []).map(({ children: [name, value] = [] }) => {
    const { offset, length } = present(value, "a field's value");
    return [name?.value, exactValueOf(text.slice(offset, offset + length))];
  });
  const fields: Fields = Object.fromEntries(entries);
  return Object.keys(fields).length === entries.length ? fields : undefined;
}

/** Other languages write JSON with spaces, or with numbers that JavaScript would round. */
function objectInText(text: string): unknown {
  try {
    return /^\s*\{/.test(text) ? exactValueOf(compactJson(text)) : undefined;
  } catch {
    return undefined;
  }
}

/** The fields of a row that is a JSON object. */
function fieldsOf({ type, value }: Row, as: ValueFormat): Fields | undefined {
  const json = as === "auto" && type === "text" ? objectInText(String(value)) : value;
  if (json instanceof JsonText) return fieldsIn(json);
  const isObject = typeof json === "object" && json !== null && !Array.isArray(json);
  return isObject && taggedCell(json) === undefined ? (json as Fields) : undefined;
}

/** `type` and `value` are columns only if some row is no JSON object. */
async function findColumns(
  pages: AsyncIterable<Row[]>,
  as: ValueFormat,
): Promise<{ own: string[]; fields: string[] }> {
  const names = new Set<string>();
  let hasOtherRows = false;
  for await (const rows of pages) {
    for (const row of rows) {
      const fields = fieldsOf(row, as);
      hasOtherRows ||= !fields;
      for (const name of Object.keys(fields ?? {})) names.add(name);
      if (names.size <= MAX_FIELDS) continue;
      const message = `the rows have more than ${MAX_FIELDS} different fields; give a longer prefix, or --as text for one column`;
      throw new VerityError("LIMIT_EXCEEDED", message);
    }
  }
  return {
    own: hasOtherRows || names.size === 0 ? ["key", "type", "value"] : ["key"],
    fields: [...names],
  };
}

function headerOf(own: readonly string[], fields: readonly string[]): string[] {
  const taken = new Set([...own, ...fields]);
  const rename = (name: string): string => (taken.has(name) ? rename(`value.${name}`) : name);
  return [...own, ...fields.map((name) => textCell(own.includes(name) ? rename(name) : name))];
}

const valueCell = ({ type, value }: Row): string =>
  type === "uint64" ? integerCell(String(value)) : jsonCell(value);

// The library quotes only a full CRLF, but readers also end a row at a lone CR or LF. Some split at a
// semicolon or a tab too, which would start a new cell without its apostrophe.
const csvOf = (records: string[][]): string =>
  stringify(records, { record_delimiter: "windows", quoted_match: /[\r\n;\t]/ });

/** Reads the rows twice, since the header needs the fields of all. The view keeps them the same. */
async function* tableOf(view: ModuleView, prefix: string, as: ValueFormat): AsyncGenerator<string> {
  const { own, fields } = await findColumns(pagesOfRows(view, prefix, as), as);
  yield BYTE_ORDER_MARK + csvOf([headerOf(own, fields)]);
  const cellsOf = (row: Row): string[] => {
    const object = fieldsOf(row, as);
    const first = [textCell(row.key), object ? "json" : row.type, object ? "" : valueCell(row)];
    const rest = fields.map((name) =>
      object && Object.hasOwn(object, name) ? jsonCell(object[name]) : "",
    );
    return [...first.slice(0, own.length), ...rest];
  };
  for await (const rows of pagesOfRows(view, prefix, as)) yield csvOf(rows.map(cellsOf));
}

export async function* dumpOf(
  view: ModuleView,
  prefix: string,
  { format, as }: DumpFlags,
): AsyncGenerator<Uint8Array> {
  if (format === "csv") for await (const text of tableOf(view, prefix, as)) yield Buffer.from(text);
  else
    for await (const rows of pagesOfRows(view, prefix, as))
      yield Buffer.from(rows.map(lineOf).join(""));
}
