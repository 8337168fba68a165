"""A small synchronous grammar that generates seeded English-Vietnamese pairs, enough to train the filters."""

import random


def _parse_entries(text):
    return [tuple(entry.strip().split("=")) for entry in text.replace("\n", ",").split(",") if entry.strip()]


PEOPLE = _parse_entries("""
    my mother=mẹ tôi, my father=bố tôi, the doctor=bác sĩ, the teacher=cô giáo, the driver=người lái xe
    the old man=ông lão, your sister=chị của bạn, the farmer=người nông dân, the captain=thuyền trưởng
    our neighbour=hàng xóm của chúng tôi, the cook=người đầu bếp, the soldier=người lính, the girl=cô bé
    the tailor=thợ may, the painter=họa sĩ, the nurse=y tá, the lawyer=luật sư, the singer=ca sĩ
    the student=sinh viên, the guard=người bảo vệ, the engineer=kỹ sư, the fisherman=ngư dân, the boy=cậu bé
""")
NAMES = [(name, name) for name in ("Nam", "Minh", "Lan", "Peter", "Anna", "Khoa", "Maria", "Linh", "David", "Sara")]
VERBS = _parse_entries("""
    buy=bought=mua, sell=sold=bán, find=found=tìm thấy, wash=washed=rửa, hide=hid=giấu, repair=repaired=sửa
    borrow=borrowed=mượn, paint=painted=sơn, forget=forgot=bỏ quên, steal=stole=lấy trộm, burn=burned=đốt
    choose=chose=chọn, carry=carried=mang, check=checked=kiểm tra, drop=dropped=đánh rơi, weigh=weighed=cân
    move=moved=di chuyển, receive=received=nhận, send=sent=gửi, wrap=wrapped=gói, rng=drew=vẽ, rent=rented=thuê
""")
NOUNS = _parse_entries("""
    boat=chiếc thuyền, bicycle=chiếc xe đạp, table=cái bàn, chair=cái ghế, lamp=cái đèn, basket=cái giỏ
    hat=cái mũ, mirror=tấm gương, ladder=cái thang, clock=cái đồng hồ, bottle=cái chai, drum=cái trống
    shirt=chiếc áo, ring=chiếc nhẫn, map=tấm bản đồ, bed=cái giường, bowl=cái bát, hammer=cái búa
    pillow=cái gối, kite=con diều, book=quyển sách, key=chiếc chìa khóa, bag=cái túi, carpet=tấm thảm
    statue=bức tượng, camera=chiếc máy ảnh, blanket=cái chăn, spoon=cái thìa, bell=quả chuông, door=cánh cửa
""")
ADJECTIVES = _parse_entries("""
    red=màu đỏ, green=màu xanh, yellow=màu vàng, black=màu đen, white=màu trắng, new=mới, small=nhỏ, big=lớn
    heavy=nặng, cheap=rẻ tiền, beautiful=đẹp, dirty=bẩn, broken=bị hỏng, wet=ướt, strange=kỳ lạ, precious=quý giá
""")
LOCATIONS = _parse_entries("""
    at the market=ở chợ, near the river=gần bờ sông, behind the school=sau trường học, in the kitchen=trong bếp
    at the station=ở nhà ga, in the garden=trong vườn, under the bridge=dưới gầm cầu, on the island=trên đảo
    in the forest=trong rừng, at the hospital=ở bệnh viện, on the beach=trên bãi biển, in the city=trong thành phố
    beside the temple=cạnh ngôi đền, at the airport=ở sân bay, in the library=trong thư viện
""")
TIMES = _parse_entries("""
    yesterday=hôm qua, last night=đêm qua, this morning=sáng nay, last week=tuần trước, last year=năm ngoái
    before dinner=trước bữa tối, after the storm=sau cơn bão, during the festival=trong dịp lễ hội
    last winter=mùa đông vừa rồi, after the wedding=sau đám cưới
""")
REASONS = _parse_entries("""
    because it was raining=vì trời đang mưa, although nobody asked=mặc dù không ai nhờ
    while everyone was sleeping=trong lúc mọi người đang ngủ, because the money had run out=vì đã hết tiền
    when the lights went out=khi mất điện, as soon as the guests left=ngay khi khách ra về
    before the police arrived=trước khi cảnh sát đến, although it was very late=mặc dù đã rất muộn
""")


def generate_sentence_pairs(count, seed=0):
    """Return `count` distinct pairs of about 4 to 30 words."""
    rng, pairs = random.Random(seed), {}
    while len(pairs) < count:
        english, vietnamese = _generate_sentence(rng)
        pairs[english[0].upper() + english[1:]] = vietnamese[0].upper() + vietnamese[1:]
    return list(pairs.items())


def _generate_sentence(rng):
    kind = rng.random()
    if kind < 0.2:
        english, vietnamese = _generate_clause(rng, is_question=True)
        return f"did {english}?", f"{vietnamese} phải không?"
    english, vietnamese = _generate_clause(rng)
    if kind < 0.4:
        second_clause = _generate_clause(rng)
        return f"{english}, but {second_clause[0]}.", f"{vietnamese}, nhưng {second_clause[1]}."
    if kind < 0.55:
        reason = rng.choice(REASONS)
        return f"{english} {reason[0]}.", f"{vietnamese} {reason[1]}."
    return f"{english}.", f"{vietnamese}."


def _generate_clause(rng, is_question=False):
    person = rng.choice(NAMES if rng.random() < 0.25 else PEOPLE)
    infinitive, past, verb = rng.choice(VERBS)
    noun = rng.choice(NOUNS)
    if rng.random() < 0.5:
        adjective = rng.choice(ADJECTIVES)
        noun = f"{adjective[0]} {noun[0]}", f"{noun[1]} {adjective[1]}"
    if rng.random() < 0.15:
        number = rng.randrange(2, 99)
        noun = f"{number} {noun[0]}s", f"{number} {noun[1]}"
    else:
        noun = f"the {noun[0]}", noun[1]
    parts = [person, (infinitive if is_question else past, f"đã {verb}"), noun]
    parts += [rng.choice(adverbials) for adverbials in (LOCATIONS, TIMES) if rng.random() < 0.4]
    return tuple(" ".join(side) for side in zip(*parts, strict=True))
