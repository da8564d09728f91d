#include "client/check/record_text.h"

#include <algorithm>
#include <cmath>
#include <format>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "census/v1/probe.pb.h"
#include "proto/support/declaration_text.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::DynamicCastMessage;
using google::protobuf::Message;
using Field = google::protobuf::FieldDescriptor;
using Entries = std::vector<std::string>;

// An observation's table has a key for each aspect, so these two need other names.
std::string_view TomlKeyOf(const Field& field) {
  if (field.name() == "precision") return "dtype";
  return field.name() == "checkpoint" ? "state_dict" : field.name();
}

// The field whose own fields stand in the message's table, if there is one.
const Field* MergedField(const Descriptor& type) {
  if (&type == v1::Observation::descriptor()) return type.FindFieldByName("probe");
  if (&type == v1::Argument::descriptor()) return type.FindFieldByName("value");
  return &type == v1::Showing::descriptor() ? type.FindFieldByName("readings") : nullptr;
}

bool IsUsuallyCondensed(v1::Aspect aspect) { return aspect != v1::ASPECT_INITIALISATION; }

// What a condensed showing's reading has, unless its table says otherwise.
v1::Reading UsualReading(v1::Aspect aspect) {
  v1::Reading reading;
  reading.set_label(aspect == v1::ASPECT_GRADIENT ? "the gradient" : "the result");
  reading.set_scale(1);
  return reading;
}

bool IsRough(const Field& field) {
  return field.containing_type() == v1::Statistic::descriptor() || field.name() == "noise" ||
         field.name() == "error";
}

std::string NumberText(double number, bool is_rough) {
  if (std::isnan(number)) return "nan";
  // So that rounding leaves it within what a reader of TOML takes.
  if (std::isfinite(number) && number != 0)
    number = std::copysign(std::clamp(std::abs(number), 1e-307, 1e308), number);
  const std::string text = std::format("{:.{}g}", number, is_rough ? 4 : 11);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

// `index` is -1 for a field that doesn't repeat.
std::string ItemText(const Message& message, const Field& field, int index) {
  const auto& get = *message.GetReflection();
  const bool one = index < 0;
  switch (field.cpp_type()) {
    case Field::CPPTYPE_STRING:
      return TomlString(one ? get.GetString(message, &field)
                            : get.GetRepeatedString(message, &field, index));
    case Field::CPPTYPE_INT32:
      return absl::StrCat(one ? get.GetInt32(message, &field)
                              : get.GetRepeatedInt32(message, &field, index));
    case Field::CPPTYPE_DOUBLE:
      return NumberText(
          one ? get.GetDouble(message, &field) : get.GetRepeatedDouble(message, &field, index),
          IsRough(field));
    case Field::CPPTYPE_BOOL:
      return get.GetBool(message, &field) ? "true" : "false";
    case Field::CPPTYPE_ENUM:
      return TomlString(Spoken(*field.enum_type(), get.GetEnumValue(message, &field)));
    default:
      return InlineTable(one ? get.GetMessage(message, &field)
                             : get.GetRepeatedMessage(message, &field, index));
  }
}

std::string Braced(const Entries& entries) {
  return entries.empty() ? "{}" : absl::StrCat("{ ", absl::StrJoin(entries, ", "), " }");
}

std::string FieldText(const Message& message, const Field& field) {
  if (!field.is_repeated()) return ItemText(message, field, -1);
  const auto& get = *message.GetReflection();
  Entries items;
  for (int i = 0; i < get.FieldSize(message, &field); ++i) {
    if (!field.is_map()) {
      items.push_back(ItemText(message, field, i));
      continue;
    }
    const Message& entry = get.GetRepeatedMessage(message, &field, i);
    const Descriptor& type = *field.message_type();
    items.push_back(absl::StrCat(TomlKey(entry.GetReflection()->GetString(entry, type.map_key())),
                                 " = ", ItemText(entry, *type.map_value(), -1)));
  }
  if (field.is_map()) {
    std::ranges::sort(items);
    return Braced(items);
  }
  if (field.name() == "checkpoint" || (field.name() == "readings" && items.size() > 1))
    return absl::StrCat("[\n    ", absl::StrJoin(items, ",\n    "), ",\n  ]");
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

void AppendFields(const Message& message, Entries& entries) {
  std::vector<const Field*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const Field* field : fields) {
    if (field == MergedField(*message.GetDescriptor()) && !field->is_repeated()) {
      AppendFields(message.GetReflection()->GetMessage(message, field), entries);
    } else if (field->message_type() != v1::Showing::descriptor()) {
      entries.push_back(absl::StrCat(TomlKeyOf(*field), " = ", FieldText(message, *field)));
    }
  }
}

std::string ShowingText(v1::Showing showing) {
  Entries entries;
  if (showing.condensed() != IsUsuallyCondensed(showing.aspect()))
    entries.emplace_back(showing.condensed() ? "condensed = true" : "condensed = false");
  Entries reading;
  const v1::Reading usual = UsualReading(showing.aspect());
  if (showing.readings_size() == 1 && showing.readings(0).label() == usual.label() &&
      NumberText(showing.readings(0).scale(), /*is_rough=*/false) == "1.0") {
    v1::Reading rest = showing.readings(0);
    rest.clear_label();
    rest.clear_scale();
    AppendFields(rest, reading);
  }
  if (!reading.empty()) showing.clear_readings();
  showing.clear_aspect();
  showing.clear_condensed();
  AppendFields(showing, entries);
  entries.insert(entries.end(), reading.begin(), reading.end());
  return Braced(entries);
}

template <typename Value>
Value ValueOf(const toml::node& node, const Field& field) {
  const std::optional<Value> value = node.value<Value>();
  if (!value) Reject(node.source(), absl::StrCat("'", TomlKeyOf(field), "' has the wrong type"));
  return *value;
}

std::optional<int> NumberNamed(std::string_view name,
                               const google::protobuf::EnumDescriptor& type) {
  for (int i = 0; i < type.value_count(); ++i) {
    if (Spoken(type, type.value(i)->number()) == name) return type.value(i)->number();
  }
  return std::nullopt;
}

void ReadItem(const toml::node& node, const Field& field, Message& message) {
  using Set = google::protobuf::Reflection;
  const auto put = [&](auto add, auto set, auto value) {
    (message.GetReflection()->*(field.is_repeated() ? add : set))(&message, &field, value);
  };
  const Set& set = *message.GetReflection();
  switch (field.cpp_type()) {
    case Field::CPPTYPE_STRING:
      field.is_repeated() ? set.AddString(&message, &field, ValueOf<std::string>(node, field))
                          : set.SetString(&message, &field, ValueOf<std::string>(node, field));
      break;
    case Field::CPPTYPE_INT32:
      put(&Set::AddInt32, &Set::SetInt32, ValueOf<int32_t>(node, field));
      break;
    case Field::CPPTYPE_DOUBLE:
      put(&Set::AddDouble, &Set::SetDouble, ValueOf<double>(node, field));
      break;
    case Field::CPPTYPE_BOOL:
      set.SetBool(&message, &field, ValueOf<bool>(node, field));
      break;
    case Field::CPPTYPE_ENUM: {
      const auto name = ValueOf<std::string>(node, field);
      const std::optional<int> number = NumberNamed(name, *field.enum_type());
      if (!number)
        Reject(node.source(), absl::StrCat("unknown ", TomlKeyOf(field), " '", name, "'"));
      set.SetEnumValue(&message, &field, *number);
      break;
    }
    default:
      ReadInlineTable(node, field.is_repeated() ? *set.AddMessage(&message, &field)
                                                : *set.MutableMessage(&message, &field));
  }
}

void ReadField(const toml::node& node, const Field& field, Message& message) {
  if (field.is_map()) {
    for (const auto& [key, value] : Table(node, TomlKeyOf(field))) {
      Message& entry = *message.GetReflection()->AddMessage(&message, &field);
      entry.GetReflection()->SetString(&entry, field.message_type()->map_key(), std::string(key));
      ReadItem(value, *field.message_type()->map_value(), entry);
    }
  } else if (field.is_repeated()) {
    for (const toml::node& item : List(node, TomlKeyOf(field))) ReadItem(item, field, message);
  } else {
    ReadItem(node, field, message);
  }
}

const Field* FieldFor(std::string_view key, const Descriptor& type) {
  // The key of a showing says its aspect.
  if (key == "showings" || key == "aspect") return nullptr;
  for (int i = 0; i < type.field_count(); ++i) {
    if (TomlKeyOf(*type.field(i)) == key) return type.field(i);
  }
  return nullptr;
}

// Returns false if the key means nothing there.
bool ReadField(std::string_view key, const toml::node& node, Message& message) {
  if (const Field* field = FieldFor(key, *message.GetDescriptor())) {
    ReadField(node, *field, message);
    return true;
  }
  const Field* merged = MergedField(*message.GetDescriptor());
  if (merged != nullptr && FieldFor(key, *merged->message_type()) != nullptr) {
    auto* showing = DynamicCastMessage<v1::Showing>(&message);
    if (showing == nullptr)
      return ReadField(key, node, *message.GetReflection()->MutableMessage(&message, merged));
    if (showing->readings().empty()) *showing->add_readings() = UsualReading(showing->aspect());
    return ReadField(key, node, *showing->mutable_readings(0));
  }
  auto* observation = DynamicCastMessage<v1::Observation>(&message);
  const std::optional<int> aspect = NumberNamed(key, *v1::Aspect_descriptor());
  if (observation == nullptr || !aspect) return false;
  v1::Showing& showing = *observation->add_showings();
  showing.set_aspect(static_cast<v1::Aspect>(*aspect));
  showing.set_condensed(IsUsuallyCondensed(showing.aspect()));
  ReadInlineTable(node, showing);
  return true;
}

}  // namespace

std::string InlineTable(const Message& message) {
  Entries entries;
  AppendFields(message, entries);
  if (const auto* observation = DynamicCastMessage<v1::Observation>(&message)) {
    for (const v1::Showing& showing : observation->showings())
      entries.push_back(absl::StrCat(Spoken(showing.aspect()), " = ", ShowingText(showing)));
  }
  return Braced(entries);
}

void ReadInlineTable(const toml::node& node, Message& message) {
  if (!node.is_table()) Reject(node.source(), "this must be a table, in { }");
  for (const auto& [key, value] : InWrittenOrder(*node.as_table())) {
    if (!ReadField(key, *value, message))
      Reject(value->source(), absl::StrCat("unknown key '", key, "'"));
  }
}

}  // namespace census::client
