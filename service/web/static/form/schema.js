// The study's own settings, such as `seeds`, from its JSON Schema, described as the catalog describes the others.

function resolved(schema, property) {
  return property.$ref ? schema.$defs[property.$ref.split("/").at(-1)] : property;
}

function settingOf(property) {
  const forms = property.anyOf ?? [property];
  const plain = forms.find((form) => form.type && !["null", "object"].includes(form.type)) ?? {};
  const one = plain.items ?? plain;
  return {
    kind: one.type,
    choices: one.enum,
    length: plain.type === "array",
    default: property.default,
    help: property.description,
  };
}

// Those of `names` that this server's studies have.
export function studySettings(schema, names) {
  const known = names.filter((name) => name in schema.properties);
  return Object.fromEntries(known.map((name) => [name, settingOf(schema.properties[name])]));
}

export function sectionSettings(schema, section) {
  const { properties } = resolved(schema, schema.properties[section]);
  return studySettings({ properties }, Object.keys(properties));
}
