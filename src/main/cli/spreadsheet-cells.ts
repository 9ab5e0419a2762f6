// CSV has no types, so a spreadsheet guesses them. A leading apostrophe keeps a cell as text.

/** A spreadsheet keeps this many digits of a number. */
const EXACT_DIGITS = 15;

const MONTH =
  "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember|t)?|oct(ober)?|(nov|dec)(ember)?";

/** A formula, or text whose own apostrophe could not be told from an added one. */
const FORMULA_OR_APOSTROPHE = /^(\s*[=+\-@＝＋－＠]|['\t\r])/;
const WORD_VALUE = /^\s*(true|false|#[a-z/0]+[!?]?)\s*$/i;
/** What numbers, amounts, dates and times are made of. */
const PART_OF_NUMBER = new RegExp(
  String.raw`${MONTH}|[ap]m|(?<=[\d.])[et]|[\d\s.,:/()%+\-\p{Sc}]+`,
  "giu",
);

export function textCell(text: string): string {
  const isNumberLike = /\d/.test(text) && text.replace(PART_OF_NUMBER, "") === "";
  return isNumberLike || FORMULA_OR_APOSTROPHE.test(text) || WORD_VALUE.test(text)
    ? `'${text}`
    : text;
}

export function integerCell(digits: string): string {
  return digits.replace("-", "").length > EXACT_DIGITS ? `'${digits}` : digits;
}

/** JSON that is kept as text, because parsing it would change a number or the order of names. */
export class JsonText {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** A value from JSON. `setValue`'s tags give a number and hex, and a list or an object stays JSON. */
export function jsonCell(value: unknown): string {
  if (value === null || value === undefined) return "";
  if (typeof value === "string") return textCell(value);
  if (value instanceof JsonText)
    return /^-?\d+$/.test(value.text) ? integerCell(value.text) : value.text;
  // `String` would put each number in V8's cache, whose garbage makes a long dump grow.
  const text = (typeof value === "object" && taggedCell(value)) || JSON.stringify(value);
  return typeof value === "number" && /^-?\d+$/.test(text) ? integerCell(text) : text;
}

export function taggedCell(object: object): string | undefined {
  const [[tag, text] = [], other] = Object.entries(object);
  if (other || typeof text !== "string") return undefined;
  if (tag === "$bigint" && /^-?\d+$/.test(text)) return integerCell(text);
  return tag === "$bytes" ? textCell(text) : undefined;
}
