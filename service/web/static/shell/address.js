// The address's fragment, such as #/studies/ID?curve=val_loss. It holds what Back and reload should bring back.

export function address() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, kind = "", id = ""] = path.match(/^\/(\w+)\/?(\w*)$/) ?? [];
  return { path: path || "/", kind, id, query: new URLSearchParams(query) };
}

// Changes the address without leaving the view, and without another step for Back.
export function rewrite(fragment) {
  history.replaceState(history.state, "", fragment);
}

export function recalled(key) {
  return address().query.get(key);
}

export function remember(key, value) {
  const { path, query } = address();
  if (value) query.set(key, value);
  else query.delete(key);
  rewrite(query.size ? `#${path}?${query}` : `#${path}`);
}
