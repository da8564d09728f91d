#include "server/web/view.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "census/v1/correction.pb.h"
#include "proto/support/declaration_text.h"
#include "proto/support/overview.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"
#include "server/store/member_code.h"

namespace census {
namespace {

using google::protobuf::DynamicCastMessage;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

Json EnumView(const google::protobuf::EnumValueDescriptor& value) {
  return value.number() == 0 ? Json() : Json(Spoken(*value.type(), value.number()));
}

// Of a repeated field, the item at `index`.
Json FieldView(const Message& message, const FieldDescriptor* field, int index) {
  const google::protobuf::Reflection& read = *message.GetReflection();
  const bool single = !field->is_repeated();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_STRING:
      return Text(single ? read.GetString(message, field)
                         : read.GetRepeatedString(message, field, index));
    case FieldDescriptor::CPPTYPE_INT32:
      return single ? read.GetInt32(message, field) : read.GetRepeatedInt32(message, field, index);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return absl::StrCat(single ? read.GetDouble(message, field)
                                 : read.GetRepeatedDouble(message, field, index));
    case FieldDescriptor::CPPTYPE_BOOL:
      return single ? read.GetBool(message, field) : read.GetRepeatedBool(message, field, index);
    case FieldDescriptor::CPPTYPE_ENUM:
      return EnumView(
          *(single ? read.GetEnum(message, field) : read.GetRepeatedEnum(message, field, index)));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      if (!single) return View(read.GetRepeatedMessage(message, field, index));
      return read.HasField(message, field) ? View(read.GetMessage(message, field)) : Json();
    default:
      return {};
  }
}

void AddToMember(const v1::Member& member, Json& view) {
  view["short_sha"] = member.code_sha().substr(0, 8);
  view["description"] = Text(DescriptionOf(member));
  const NextStep step = NextStepFor(member);
  view["advice"] = Text(step.advice);
  view["declaration"] = Text(step.declaration);
  for (size_t index = 0; const v1::Source& source : member.sources())
    view["sources"][index++]["link"] = LinkTo(member, source);
}

void AddPhrases(const Message& message, Json& view) {
  if (const auto* arguments = DynamicCastMessage<v1::Arguments>(&message)) {
    view["init_text"] = Text(Signature(arguments->init()));
    view["call_text"] = Text(Signature(arguments->call()));
  } else if (const auto* source = DynamicCastMessage<v1::Source>(&message)) {
    view["place"] = PlaceOf(*source);
  } else if (const auto* member = DynamicCastMessage<v1::Member>(&message)) {
    AddToMember(*member, view);
  } else if (const auto* traits = DynamicCastMessage<v1::Traits>(&message)) {
    view["text"] = TraitsText(*traits);
  } else if (const auto* weights = DynamicCastMessage<v1::Correspondence>(&message)) {
    view["text"] = CorrespondenceText(*weights);
  } else if (const auto* location = DynamicCastMessage<v1::Location>(&message)) {
    view["place"] = Text(Place(location->path(), location->line()));
  } else if (const auto* failure = DynamicCastMessage<v1::Failure>(&message)) {
    view["cause"] = Cause(*failure);
  } else if (const auto* profile = DynamicCastMessage<v1::Profile>(&message)) {
    view["text"] = ProfileText(*profile);
  } else if (const auto* output = DynamicCastMessage<v1::Output>(&message)) {
    view["values_text"] = ValuesText(output->values(), output->shape());
    view["shape_text"] = ShapeText(output->shape());
  } else if (const auto* difference = DynamicCastMessage<v1::Difference>(&message)) {
    view["text"] = DifferenceText(*difference);
  } else if (const auto* remedy = DynamicCastMessage<v1::Remedy>(&message)) {
    view["text"] = RemedyText(*remedy);
  }
}

}  // namespace

Json View(const Message& message) {
  if (const auto* time = DynamicCastMessage<google::protobuf::Timestamp>(&message))
    return Date(*time);
  Json view = Json::object();
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* field = type.field(i);
    Json& value = view[field->name()] =
        field->is_repeated() ? Json::array() : FieldView(message, field, 0);
    const int items = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 0;
    for (int item = 0; item < items; ++item) value.push_back(FieldView(message, field, item));
  }
  AddPhrases(message, view);
  return view;
}

Json Text(std::string text) { return text.empty() ? Json() : Json(std::move(text)); }

std::string LinkTo(const v1::Member& member, const v1::Source& source) {
  return absl::StrCat("/member/", member.id(), "?copy=", CopyId(member, source));
}

Json Mention(const v1::Member& member) {
  if (member.sources().empty())
    return {{"id", member.id()}, {"place", member.id()}, {"link", "/member/" + member.id()}};
  const v1::Source& source = member.sources(0);
  return {{"id", member.id()}, {"place", PlaceOf(source)}, {"link", LinkTo(member, source)}};
}

absl::StatusOr<Json> Paging(int page, int items, const std::string& base) {
  const int pages = std::max(1, (items + kPageSize - 1) / kPageSize);
  if (page < 1 || page > pages)
    return absl::NotFoundError(absl::StrCat("this list has no page ", page));
  return Json{{"page", page}, {"pages", pages}, {"base", base}};
}

}  // namespace census
