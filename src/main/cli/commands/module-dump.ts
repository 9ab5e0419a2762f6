import { stringify } from "csv-stringify/sync";
import type { ModuleView } from "../../../index.js";
import {
  type ShownValue,
  showValue,
  textOf,
  type ValueFormat,
} from "../../../shared/module-store/display-value.js";

type Row = ShownValue & { readonly key: string };

/** Without the mark, Excel does not take a file for UTF-8. */
const CSV_HEADER = "\ufeffkey,type,value\r\n";

function csvOf(rows: readonly Row[]): string {
  const cells = rows.map((row) => [
    row.key,
    row.type,
    typeof row.value === "number" ? row.value : textOf(row),
  ]);
  return stringify(cells, {
    record_delimiter: "windows",
    // The library quotes only a full CRLF, but CSV readers also end a row at a lone CR or LF.
    quoted_match: /[\r\n]/,
    // A spreadsheet would run text that starts like a formula. A negative number is none.
    escape_formulas: true,
    cast: { number: (number) => ({ value: String(number), escape_formulas: false }) },
  });
}

export const DUMP_FORMATS = {
  jsonl: {
    header: "",
    textOf: (rows: readonly Row[]) => rows.map((row) => `${JSON.stringify(row)}\n`).join(""),
  },
  csv: { header: CSV_HEADER, textOf: csvOf },
};

export interface DumpFlags {
  readonly format: keyof typeof DUMP_FORMATS;
  readonly as: ValueFormat;
}

/** The entries under a prefix, a page at a time, so that memory does not grow with the store. */
export async function* dumpOf(
  view: ModuleView,
  prefix: string,
  flags: DumpFlags,
): AsyncGenerator<Uint8Array> {
  const format = DUMP_FORMATS[flags.format];
  let header = format.header;
  let after: string | undefined;
  do {
    const { entries, next } = await view.listEntries(prefix, { after });
    const rows = entries.map(({ key, value }) => ({ key, ...showValue(key, value, flags.as) }));
    yield Buffer.from(header + format.textOf(rows));
    header = "";
    after = next;
  } while (after !== undefined);
}
