// The routes of rrsi. A token is kept only for as long as its tab is open.

/** @typedef {import("./dom.js").Row} Row */

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status Zero if rrsi did not answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
    this.needsToken = status === 401 || (status === 403 && message.includes("token"));
  }
}

export const token = {
  get: () => sessionStorage.getItem("rrsi-token") ?? "",
  set: (/** @type {string} */ value) => sessionStorage.setItem("rrsi-token", value.trim()),
};

let clockOffsetMs = 0;

/** In seconds, by the clock of rrsi. */
export const now = () => (Date.now() + clockOffsetMs) / 1000;

/** @type {(path: string, body?: Row) => Promise<Response>} */
export async function request(path, body) {
  if (!/^[\x21-\x7e]*$/.test(token.get())) throw new Refusal("A token has only ASCII characters, and no spaces.", 401);
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : undefined;
  const reply = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) }).catch(
    () => {
      throw new Refusal("rrsi does not answer. Is `rrsi serve` still running?", 0);
    },
  );
  // The header has whole seconds, so a small difference is none.
  const offsetMs = Date.parse(reply.headers.get("date") ?? "") - Date.now();
  clockOffsetMs = Math.abs(offsetMs) > 3000 ? offsetMs : 0;
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({}));
  throw new Refusal(problem.error ?? `rrsi answered with status ${reply.status}`, reply.status);
}

/** @type {(path: string, parameters?: Row) => Promise<any>} */
export async function get(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return (await request(query ? `${path}?${query}` : path)).json();
}

/** @type {(path: string, body: Row) => Promise<any>} */
export const post = async (path, body) => (await request(path, body)).json();

/**
 * Whatever comes from a log or a URL goes in `parameters`, never in the text.
 * @type {(query: string, parameters?: Row) => Promise<Row[]>}
 */
export const sql = (query, parameters = {}) => post("v1/sql", { query, parameters });

/**
 * Conditions, each with its `AND`, for those of these columns that have a value.
 * @type {(values: Row, ...columns: string[]) => string}
 */
export const andEqual = (values, ...columns) =>
  columns.map((name) => (values[name] ? ` AND ${name} = $${name}` : "")).join("");
