// Pages through one of the API's lists. The cursors are in the address, so Back returns to the same page.

import { recalled, remember } from "../shell/address.js";
import { api } from "../shell/api.js";
import { refreshNow } from "../shell/polling.js";
import { h } from "./dom.js";

export class Pager {
  constructor(key, size, [back, forward]) {
    Object.assign(this, { key, size, back, forward });
    this.cursors = recalled(key)?.match(/\d+/g) ?? [];
  }

  // The API's page, and how many items come `before` it.
  async load(path, filters = {}) {
    const query = new URLSearchParams({ limit: this.size, ...filters });
    const before = this.cursors.length * this.size;
    if (before) query.set("cursor", this.cursors.at(-1));
    return { ...(await api(`${path}?${query}`)), before };
  }

  restart() {
    this.turn([]);
  }

  turn(cursors) {
    this.cursors = cursors;
    remember(this.key, cursors.join("-"));
    refreshNow();
  }

  buttons({ items, next, before }) {
    if (!next && !before) return null;
    const earlier = this.cursors.slice(0, before / this.size);
    return h(
      "p.row",
      {},
      h("button", { disabled: !before, onclick: () => this.turn(earlier.slice(0, -1)) }, this.back),
      h("button", { disabled: !next, onclick: () => this.turn([...earlier, next]) }, this.forward),
      items.length > 0 && h("span.muted", {}, `${before + 1} to ${before + items.length}`),
    );
  }
}
