#include "tests/fuzz/mutation.h"

#include <array>
#include <limits>

namespace census::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

int SomeInteger(std::minstd_rand& random) {
  constexpr std::array kEdges = {
      -1, 33, 1 << 11, 1 << 22, std::numeric_limits<int>::max(), std::numeric_limits<int>::min()};
  return random() % 4 == 0 ? kEdges.at(random() % kEdges.size()) : static_cast<int>(random() % 10);
}

double SomeDouble(std::minstd_rand& random) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array kValues = {0.0,
                                  -0.0,
                                  1.0,
                                  -2.5,
                                  1e-7,
                                  Limits::max(),
                                  Limits::denorm_min(),
                                  Limits::infinity(),
                                  Limits::quiet_NaN()};
  return kValues.at(random() % kValues.size());
}

std::string Changed(std::string text) {
  const size_t size = text.size();
  text.resize(size + 16);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  for (char& c : text) c = static_cast<char>(static_cast<unsigned char>(c) % 128);
  return text;
}

// Sets a single field, or appends to a repeated one.
void Put(Message& message, const FieldDescriptor* field, std::minstd_rand& random) {
  const Reflection& on = *message.GetReflection();
  const auto put = [&](auto set, auto add, auto value) {
    (on.*(field->is_repeated() ? add : set))(&message, field, value);
  };
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      put(&Reflection::SetInt32, &Reflection::AddInt32, SomeInteger(random));
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      put(&Reflection::SetEnumValue, &Reflection::AddEnumValue, SomeInteger(random));
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      put(&Reflection::SetDouble, &Reflection::AddDouble, SomeDouble(random));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      put(&Reflection::SetBool, &Reflection::AddBool, random() % 2 == 0);
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      field->is_repeated() ? on.AddString(&message, field, Changed(""))
                           : on.SetString(&message, field, Changed(on.GetString(message, field)));
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      Mutate(field->is_repeated() ? *on.AddMessage(&message, field)
                                  : *on.MutableMessage(&message, field),
             random);
      break;
    default:
      break;
  }
}

}  // namespace

void Mutate(Message& message, std::minstd_rand& random) {
  const Reflection& on = *message.GetReflection();
  const auto& type = *message.GetDescriptor();
  if (type.field_count() == 0) return;
  std::vector<const FieldDescriptor*> present;
  on.ListFields(message, &present);
  const FieldDescriptor* field = present.empty() || random() % 4 == 0
                                     ? type.field(static_cast<int>(random() % type.field_count()))
                                     : present[random() % present.size()];
  const int size = field->is_repeated() ? on.FieldSize(message, field) : 0;
  if (random() % 10 == 0) {
    on.ClearField(&message, field);
  } else if (size == 0 || random() % 5 == 0) {
    Put(message, field, random);
  } else if (const int item = static_cast<int>(random() % size); field->message_type() != nullptr) {
    Mutate(*on.MutableRepeatedMessage(&message, field, item), random);
  } else {
    Put(message, field, random);
    if (on.FieldSize(message, field) == size) return;
    on.SwapElements(&message, field, item, size);
    on.RemoveLast(&message, field);
  }
}

}  // namespace census::fuzz
