/* The numbers of the elementary functions, from scripts/fit_coefficients.py.
 * Terms start with the constant one, and errors are relative. */
#ifndef SB_SIMD_ELEMENTARY_COEFFICIENTS_H
#define SB_SIMD_ELEMENTARY_COEFFICIENTS_H

#ifdef SB_IN_F32
#define LOG2_E vec_splat(0x1.715476p+0F)
#define LN2 vec_splat(0x1.62e4p-1F)
#define LN2_LOW vec_splat(0x1.7f7d1cp-20F)
#define HALF_PI vec_splat(0x1.921fb6p+0F)
#define HALF_PI_LOW vec_splat(-0x1.777a5cp-25F)
#define HALF_PI_LOWEST vec_splat(-0x1.ee59dap-50F)
#define TWO_OVER_PI vec_splat(0x1.45f306p-1F)
#define TWO_THIRDS vec_splat(0x1.555556p-1F)
#define TWO_THIRDS_LOW vec_splat(-0x1.555556p-26F)
#define ROOT_TWO vec_splat(0x1.6a09e6p+0F)
#define ROOT_TWO_PI vec_splat(0x1.40d932p+1F)
#define GELU_LINEAR vec_splat(0x1.988454p+0F)
#define GELU_LINEAR_LOW vec_splat(-0x1.857936p-25F)
#define GELU_CUBIC vec_splat(0x1.2444f2p-4F)
#define GELU_CUBIC_LOW vec_splat(0x1.49b16ap-29F)

/* exp(r) = p(r), within 2^-28 */
SB_TABLE real EXP_TERMS[] = {0x1p+0F,        0x1p+0F,       0x1.fffffcp-2F, 0x1.55549p-3F,
                             0x1.5558a2p-5F, 0x1.123adp-7F, 0x1.6a5e32p-10F};

/* expm1(r) = r + r^2 p(r), within 2^-31 */
SB_TABLE real EXPM1_TERMS[] = {0x1p-1F,        0x1.555554p-3F, 0x1.5554fp-5F,
                               0x1.111304p-7F, 0x1.6d439p-10F, 0x1.9e118p-13F};

/* 2 atanh(s) = 2 s + s^3 p(s^2), within 2^-30 */
SB_TABLE real LOG_TERMS[] = {0x1.55557ap-1F, 0x1.995ed4p-2F, 0x1.31e0e2p-2F};

/* 2 atanh(s) = 2 s + 2/3 s^3 + s^5 p(s^2), within 2^-37 */
SB_TABLE real POW_TERMS[] = {0x1.999ap-2F, 0x1.24528p-2F, 0x1.dfa11ep-3F};

/* sin(x) = x + x^3 p(x^2), within 2^-32 */
SB_TABLE real SIN_TERMS[] = {-0x1.555556p-3F, 0x1.111162p-7F, -0x1.a04596p-13F, 0x1.7700ap-19F};

/* cos(x) = 1 - x^2 / 2 + x^4 p(x^2), within 2^-33 */
SB_TABLE real COS_TERMS[] = {0x1.55554ap-5F, -0x1.6c0c0ap-10F, 0x1.99d91p-16F};

/* sinh(x) = x + x^3 p(x^2), within 2^-31 */
SB_TABLE real SINH_TERMS[] = {0x1.555556p-3F, 0x1.1110eap-7F, 0x1.a01c2p-13F, 0x1.7677a8p-19F};

/* tanh(x) = x + x^3 p(x^2), within 2^-28 */
SB_TABLE real TANH_TERMS[] = {-0x1.555532p-2F, 0x1.110704p-3F, -0x1.b838ap-5F, 0x1.5211c4p-6F,
                              -0x1.758facp-8F};

/* asin(x) = x + x^3 p(x^2), within 2^-28 */
SB_TABLE real ASIN_TERMS[] = {0x1.5555c8p-3F, 0x1.330206p-4F, 0x1.747b72p-5F, 0x1.8c415ap-6F,
                              0x1.5959aap-5F};

/* atan(x) = x + x^3 p(x^2), within 2^-29 */
SB_TABLE real ATAN_TERMS[] = {-0x1.55553ep-2F, 0x1.9991eap-3F,  -0x1.2420fap-3F,
                              0x1.c092dcp-4F,  -0x1.5820e8p-4F, 0x1.da89d2p-5F,
                              -0x1.fe56fap-6F, 0x1.6527a6p-7F,  -0x1.d5546ap-10F};

/* erf(x) = x + x p(x^2), within 2^-29 */
SB_TABLE real ERF_TERMS[] = {0x1.06eba8p-3F, -0x1.81273ep-2F,  0x1.ce2cf2p-4F, -0x1.b7f88cp-6F,
                             0x1.54017p-8F,  -0x1.a3d7ecp-11F, 0x1.4916f2p-14F};

/* exp(-a^2 / 2) / Phi(-a) = ROOT_TWO_PI a + p(a / (a + 4)), within 2^-27 */
SB_TABLE real TAIL_TERMS[] = {0x1p+1F,         -0x1.d25c1cp+1F, 0x1.74dfa4p-1F,
                              0x1.049894p+1F,  0x1.60fe5p-4F,   -0x1.553476p+0F,
                              -0x1.6fb3b6p+1F, 0x1.4b01bp+2F,   -0x1.1930d6p+1F};
#else
#define LOG2_E vec_splat(0x1.71547652b82fep+0)
#define LN2 vec_splat(0x1.62e42fefcp-1)
#define LN2_LOW vec_splat(-0x1.c610ca86c3899p-37)
#define HALF_PI vec_splat(0x1.921fb54442d18p+0)
#define HALF_PI_LOW vec_splat(0x1.1a62633145c07p-54)
#define HALF_PI_LOWEST vec_splat(-0x1.f1976b7ed8fbcp-110)
#define TWO_OVER_PI vec_splat(0x1.45f306dc9c883p-1)
#define TWO_THIRDS vec_splat(0x1.5555555555555p-1)
#define TWO_THIRDS_LOW vec_splat(0x1.5555555555555p-55)
#define ROOT_TWO vec_splat(0x1.6a09e667f3bcdp+0)
#define ROOT_TWO_PI vec_splat(0x1.40d931ff62706p+1)
#define GELU_LINEAR vec_splat(0x1.9884533d43651p+0)
#define GELU_LINEAR_LOW vec_splat(-0x1.cbc0d30ebfd15p-54)
#define GELU_CUBIC vec_splat(0x1.2444f2a4d8b4bp-4)
#define GELU_CUBIC_LOW vec_splat(-0x1.6c843a29d1c7p-61)

/* exp(r) = p(r), within 2^-58 */
SB_TABLE real EXP_TERMS[] = {0x1p+0,
                             0x1p+0,
                             0x1.000000000000ap-1,
                             0x1.55555555554fep-3,
                             0x1.5555555550676p-5,
                             0x1.1111111126abep-7,
                             0x1.6c16c1848ee59p-10,
                             0x1.a01a01304b1fep-13,
                             0x1.a019990ea31afp-16,
                             0x1.71df179b61c4cp-19,
                             0x1.28ae51d5dd76bp-22,
                             0x1.ad95e960d0249p-26};

/* expm1(r) = r + r^2 p(r), within 2^-62 */
SB_TABLE real EXPM1_TERMS[] = {0x1p-1,
                               0x1.5555555555559p-3,
                               0x1.555555555554dp-5,
                               0x1.111111110f647p-7,
                               0x1.6c16c16c1ab0cp-10,
                               0x1.a01a01b00d17cp-13,
                               0x1.a01a018e0caabp-16,
                               0x1.71ddf7eebb1d1p-19,
                               0x1.27e51330dae08p-22,
                               0x1.af5f721335759p-26,
                               0x1.1f1a63afdde23p-29};

/* 2 atanh(s) = 2 s + s^3 p(s^2), within 2^-59 */
SB_TABLE real LOG_TERMS[] = {0x1.5555555555593p-1, 0x1.999999997fad4p-2, 0x1.2492494215ffdp-2,
                             0x1.c71c51ed52fdp-3,  0x1.7466446aea6aep-3, 0x1.39a1308a8be5dp-3,
                             0x1.2f0aba43afbe5p-3};

/* 2 atanh(s) = 2 s + 2/3 s^3 + s^5 p(s^2), within 2^-73 */
SB_TABLE real POW_TERMS[] = {0x1.9999999999996p-2, 0x1.2492492492f49p-2, 0x1.c71c71c597e4dp-3,
                             0x1.745d1828a2271p-3, 0x1.3b1364fa10fe7p-3, 0x1.112068040d80fp-3,
                             0x1.de3e874ec6f98p-4, 0x1.eabd2603a98e4p-4};

/* sin(x) = x + x^3 p(x^2), within 2^-63 */
SB_TABLE real SIN_TERMS[] = {-0x1.5555555555555p-3, 0x1.111111111108ep-7,   -0x1.a01a01a007ba1p-13,
                             0x1.71de3a418e6fep-19, -0x1.ae643f76cb0eep-26, 0x1.611631f27a376p-33,
                             -0x1.a62f804dddf04p-41};

/* cos(x) = 1 - x^2 / 2 + x^4 p(x^2), within 2^-64 */
SB_TABLE real COS_TERMS[] = {0x1.5555555555549p-5,  -0x1.6c16c16c14baap-10,
                             0x1.a01a019c1df3cp-16, -0x1.27e4f79db4faep-22,
                             0x1.1ee9a170cb60bp-29, -0x1.8f87a3dcdb339p-37};

/* sinh(x) = x + x^3 p(x^2), within 2^-63 */
SB_TABLE real SINH_TERMS[] = {0x1.5555555555555p-3,  0x1.111111111117ep-7,  0x1.a01a01a00d531p-13,
                              0x1.71de3a6119ebap-19, 0x1.ae644ab0f9166p-26, 0x1.612b0eea20b8fp-33,
                              0x1.aa86985cc7b4p-41,  0x1.471329af4959ap-48};

/* tanh(x) = x + x^3 p(x^2), within 2^-61 */
SB_TABLE real TANH_TERMS[] = {
    -0x1.5555555555552p-2,  0x1.1111111110c55p-3,  -0x1.ba1ba1b9d1c9ep-5,  0x1.664f4870ce6fap-6,
    -0x1.226e32d0f433dp-7,  0x1.d6d35a6b771afp-9,  -0x1.7d9c3580173f1p-10, 0x1.350b9b28a939p-11,
    -0x1.f1141d4888a0fp-13, 0x1.801e4170e4f4bp-14, -0x1.fad00ae198d97p-16, 0x1.96171786a5d3p-18};

/* asin(x) = x + x^3 p(x^2), within 2^-56 */
SB_TABLE real ASIN_TERMS[] = {0x1.555555555539p-3,  0x1.333333336e7efp-4, 0x1.6db6db427c458p-5,
                              0x1.f1c72c383989ep-6, 0x1.6e89f4540c26ep-6, 0x1.1c6be06903c53p-6,
                              0x1.c6fddaf1296d1p-7, 0x1.8ec253d44390bp-7, 0x1.abd51d0107084p-8,
                              0x1.3ff0b84559fe9p-6, -0x1.09ccfbb9ee78p-6, 0x1.056b518f75859p-5};

/* atan(x) = x + x^3 p(x^2), within 2^-60 */
SB_TABLE real ATAN_TERMS[] = {
    -0x1.555555555554dp-2, 0x1.9999999998c67p-3, -0x1.249249245772ep-3,  0x1.c71c71b6530b4p-4,
    -0x1.745d15d2f1b58p-4, 0x1.3b139bede394p-4,  -0x1.11103366d7fb3p-4,  0x1.e1d49311268cfp-5,
    -0x1.aeda88e38480ep-5, 0x1.84b51304139c7p-5, -0x1.5f2641f9505c2p-5,  0x1.3908fe7e46ba8p-5,
    -0x1.0c9c32227f737p-5, 0x1.ac8e92d2d801p-6,  -0x1.311206054fd6fp-6,  0x1.73045eb333a22p-7,
    -0x1.70049b7a8b2c5p-8, 0x1.1a34551bd59fdp-9, -0x1.371835bd55f0dp-11, 0x1.b410eefc8f136p-14,
    -0x1.22ae5b9e1d437p-17};

/* erf(x) = x + x p(x^2), within 2^-56 */
SB_TABLE real ERF_TERMS[] = {0x1.06eba8214db69p-3,   -0x1.812746b0379fdp-2,  0x1.ce2f21a043613p-4,
                             -0x1.b82ce312ab283p-6,  0x1.565bcd127305fp-8,   -0x1.c02db4934877bp-11,
                             0x1.f9a334442e586p-14,  -0x1.f4d3203e93bb8p-17, 0x1.b9ed95c0e7f91p-20,
                             -0x1.5f8f80b2d2024p-23, 0x1.fc1a604194012p-27,  -0x1.455316e2522b9p-30,
                             0x1.265927f503ccap-34};

/* exp(-a^2 / 2) / Phi(-a) = ROOT_TWO_PI a + p(a / (a + 4)), within 2^-58 */
SB_TABLE real TAIL_TERMS[] = {0x1p+1,
                              -0x1.d25c218302f84p+1,
                              0x1.74f0558789bb5p-1,
                              0x1.040a402f8aedbp+1,
                              0x1.2de61000e9164p-3,
                              -0x1.c7011ea19b6e8p+0,
                              -0x1.145580f9719f3p+0,
                              0x1.340744eb2c9d2p+0,
                              0x1.ddbb7bfbf37edp+0,
                              -0x1.2a22142723846p-3,
                              -0x1.c466facfeb261p+0,
                              -0x1.8583b048d1367p+1,
                              0x1.41491f796c7ffp+3,
                              -0x1.f25354ba17ddap+4,
                              0x1.9efe6c2a476c5p+6,
                              -0x1.04f57283a3b73p+8,
                              0x1.01311a01b3465p+9,
                              -0x1.97b3b2f530059p+9,
                              0x1.f9da266b382e6p+9,
                              -0x1.da3a98487a2dep+9,
                              0x1.45fe7d46df802p+9,
                              -0x1.3da3c57fb24cep+8,
                              0x1.9f478af1b1649p+6,
                              -0x1.46e199740d38fp+4,
                              0x1.d49089734730cp+0};
#endif

/* 2 / pi in words of 32 bits, after 64 zeros. */
SB_TABLE uint32_t TWO_OVER_PI_WORDS[] = {
    0x00000000, 0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
    0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
    0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
    0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
    0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046};

#endif
